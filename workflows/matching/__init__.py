"""Matching decides which paused units go on, and with which event. It runs no user code.

Its input is the inbox: messages saying that an event was sent, that a unit paused, that awaited work ended, or that a
deadline passed. One worker in all clusters matches at a time, taking the oldest messages in one transaction, a pass.

    matcher      takes the matching lock, runs a pass, and sets aside a message that makes passes fail
    delivery     one pass: what each message does
    addressees   which units a pass concerns, their locks, and which messages must wait for a later pass
    backlog      gives units the queued events and the ends that came before the pass's messages
    ends         finds out which awaited work has ended
    event_ids    lets an event's `id` count once
    paused_unit  whether one unit takes one event
    resumer      writes what was decided
    deadlines    the dispatcher's timers, which post messages and expire queued events

Three rules hold throughout. Messages for one channel or one unit take effect in the order of the inbox. Outcomes go by
when things happened, not by when they are matched. And a pass skips a locked unit or queued event rather than wait for
it, because every other unit would wait too.
"""
