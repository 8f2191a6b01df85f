"""The URLs of an API made with Django REST framework, with a list in each of its styles of paging."""

from django.urls import path
from rest_framework import generics, pagination, renderers, serializers

from tests.site.models import Product


class ProductSerializer(serializers.ModelSerializer):
    class Meta:
        model = Product
        fields = ["stock", "sku", "name", "sold_at"]


class Products(generics.ListAPIView):
    serializer_class = ProductSerializer
    renderer_classes = [renderers.JSONRenderer]

    def get_queryset(self):
        since = self.request.query_params.get("since")
        return Product.objects.filter(**{"sold_at__gte": since} if since else {}).order_by("stock")


class Pages(pagination.PageNumberPagination):
    page_size = 3


class Offsets(pagination.LimitOffsetPagination):
    default_limit = 3


class Cursors(pagination.CursorPagination):
    page_size = 3
    ordering = "stock"


urlpatterns = [
    path(f"{style.__name__.lower()}/", Products.as_view(pagination_class=style)) for style in (Pages, Offsets, Cursors)
]
