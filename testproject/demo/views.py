from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache

from scheduled_actions.monitoring.health import Report
from testproject.customers.views import standings
from testproject.demo import CONTROLS
from testproject.demo.switches import SWITCHES
from testproject.scores.models import Match

IN_STEP = 3  # The orders that can come between two runs.


@never_cache
def bad_day(request: HttpRequest) -> HttpResponse:
    if not (controls := request.META.get(CONTROLS)):
        raise Http404("Only `make demo` has a provider and a cluster to switch.")
    if request.method == "POST":
        for switch in SWITCHES:
            if request.POST.get(switch.name) == "on":
                controls.turn_on(switch.name)
            elif request.POST.get(switch.name) == "off":
                controls.turn_off(switch.name)
        return redirect("bad-day")
    context = {
        "switches": [(switch, controls.is_on(switch.name)) for switch in SWITCHES],
        "is_stopping": controls.cluster.state == "stopping",
        "problems": Report().problems,
        "standings": [(row, controls.provider.shops.newest() - row.newest) for row in standings()],
        "in_step": IN_STEP,
        "live": Match.objects.filter(status=Match.Status.LIVE)[:4],
    }
    return render(request, "demo/bad_day.html", context)
