"""The names that this app's jobs are stored under. Rows hold them, so changing one takes a migration."""

LANE = "workflows"

# The lane's queues.
STEPS = ""  # Each job runs one step of a unit.
FAN_OUT = "fan-out"  # The same, for units that were resumed together with many others. See `Changes.resume`.
INBOX = "mail"  # Each job is a message for matching.
MESSAGE_CODE = "workflows.mail"


def step_code(class_path: str, step: str) -> str:
    """Return the `code` of a step's job. Its `payload` is the version of the unit that it was queued for."""
    return f"{class_path}.{step}"
