from drf_spectacular.validation import validate_schema

from tests.operating.api.calling import NEW


def test_the_schema_is_valid_and_lists_the_fields_that_are_served(admin_client, api):
    schema = admin_client.get("/api/schema").json()
    instance = api("POST", "", NEW).json()
    execution = api("POST", f"/{instance['id']}/execute").json()

    validate_schema(schema)
    assert len(schema["paths"]) == 12
    assert schema["components"]["schemas"]["ScheduledAction"]["properties"].keys() == instance.keys()
    assert schema["components"]["schemas"]["Execution"]["properties"].keys() == execution.keys()
