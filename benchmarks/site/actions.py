from benchmarks import jobs
from scheduled_actions import Action, task

noop = task(jobs.noop)


class Noop(Action):
    def execute(self, context):
        return jobs.noop(context.parameters["number"])
