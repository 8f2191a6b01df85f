from tests.site.feeds import Recording
from tests.sites.deployed import NEWER

if NEWER:

    class Added(Recording):
        def scheduled_requests(self, scheduled):
            return ["/supplied"]

    def added_look():
        return {"ready": True}
