"""The site that the tests run: in the test process under `drain`, and in real clusters."""
