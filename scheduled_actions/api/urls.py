from django.urls import path, re_path

from scheduled_actions.api import base, executions, instances, schema, validation

app_name = "paceline_api"
urlpatterns = [
    path("scheduledActions", instances.Instances.as_view(), name="instances"),
    path("scheduledActions/<int:pk>", instances.Instance.as_view(), name="instance"),
    path("scheduledActions/<int:pk>/execute", instances.Execute.as_view(), name="execute"),
    path("scheduledActions/<int:pk>/enable", instances.Enable.as_view(), name="enable"),
    path("scheduledActions/<int:pk>/disable", instances.Disable.as_view(), name="disable"),
    path("scheduledActions/<int:pk>/reset", instances.Reset.as_view(), name="reset"),
    path("scheduledActions/<int:pk>/executions", executions.Executions.as_view(), name="executions"),
    path("scheduledActions/executions/<int:pk>", executions.OneExecution.as_view(), name="execution"),
    path("scheduledActions/executions/<int:pk>/cancel", executions.Cancel.as_view(), name="cancel"),
    path("scheduledActions/executions/<int:pk>/retry", executions.Retry.as_view(), name="retry"),
    path("validateCronExpression", validation.ValidateCron.as_view(), name="validate-cron"),
    path("validateISO8601Interval", validation.ValidateInterval.as_view(), name="validate-interval"),
    path("schema", schema.Schema.as_view(), name="schema"),
    re_path("^(?:scheduledActions|validateCronExpression|validateISO8601Interval)/", base.Nowhere.as_view()),
]
