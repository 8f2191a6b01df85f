from pulling.models import Pull

ANY = dict.fromkeys(["/a", "/b", "/c", "/d", "/e", "/f"], "ok")


def paths(sent):
    return "".join(request.url.rpartition("/")[2][0] for request in sent)


def statuses():
    return list(Pull.objects.order_by("pk").values_list("status", flat=True))
