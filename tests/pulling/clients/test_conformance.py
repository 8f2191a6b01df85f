from pulling.clients import CurlClient, RequestsClient
from pulling.clients.conformance import ClientConformance


class TestRequestsClient(ClientConformance):
    client_class = RequestsClient


class TestCurlClient(ClientConformance):
    client_class = CurlClient
