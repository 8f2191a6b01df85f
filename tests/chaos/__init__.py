"""The fault run, `make chaos`: real clusters work while things break, and a checker holds each guarantee."""
