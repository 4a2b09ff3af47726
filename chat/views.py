"""The chat page, and the transcript that it loads."""

from collections import defaultdict

from django.contrib.auth.decorators import login_required
from django.contrib.auth.models import User
from django.http import Http404, HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import redirect, render
from django.views.decorators.cache import never_cache

from chat import store
from chat.models import Assistant
from toolcatalog.calls import Json, is_open_to
from toolcatalog.models import ToolCall, Turn

CONTENT_SECURITY_POLICY = "default-src 'self'; base-uri 'none'; frame-ancestors 'none'"


@login_required
def home(request: HttpRequest) -> HttpResponse:
    if assistants := _assistants_of(request):
        return redirect(assistants[0])
    return render(request, "chat/empty.html")


@login_required
@never_cache
def page(request: HttpRequest, slug: str) -> HttpResponse:
    assistants = _assistants_of(request)
    assistant = _chosen(assistants, slug)
    if conversation := request.GET.get("conversation", ""):
        _check_owner(request, assistant, conversation)
    context = {"assistant": assistant, "assistants": assistants, "conversation": conversation}
    response = render(request, "chat/page.html", context)
    response["Content-Security-Policy"] = CONTENT_SECURITY_POLICY
    return response


@login_required
@never_cache
def transcript(request: HttpRequest, slug: str, conversation: str) -> HttpResponse:
    """The turns, each with the progress of its calls and none of their data."""
    _check_owner(request, _chosen(_assistants_of(request), slug), conversation)
    rows = Turn.objects.filter(conversation=conversation).order_by("id")
    turns = list(rows.values("id", "question", "answer", "status"))
    made = ToolCall.objects.filter(trace_id__in=rows.values("id")).order_by("id")
    calls: dict[str, list[Json]] = defaultdict(list)
    for trace, *facts in made.values_list("trace_id", "tool", "status", "duration_ms"):
        calls[trace].append(dict(zip(("tool", "status", "duration_ms"), facts, strict=True)))
    return JsonResponse({"turns": [{**turn, "calls": calls[turn["id"]]} for turn in turns]})


def _assistants_of(request: HttpRequest) -> list[Assistant]:
    assert isinstance(request.user, User)
    groups = list(request.user.groups.values_list("name", flat=True))
    assistants = Assistant.objects.filter(enabled=True).select_related("endpoint")
    return [assistant for assistant in assistants if is_open_to(assistant.groups, groups)]


def _chosen(assistants: list[Assistant], slug: str) -> Assistant:
    for assistant in assistants:
        if assistant.slug == slug:
            return assistant
    raise Http404


def _check_owner(request: HttpRequest, assistant: Assistant, conversation: str) -> None:
    assert isinstance(request.user, User)
    if not store.owns(request.user.pk, assistant.pk, conversation):
        raise Http404
