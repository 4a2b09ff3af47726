"""The admin in a real browser, as each role."""

import pytest
from django.contrib.auth.models import Group
from django.test import Client
from playwright.sync_api import expect

from chat.models import Assistant
from tests.world import Site, user
from toolcatalog.models import BreakerEvent, Credential, Outage, Revision, Tool, ToolCall, Turn
from toolcatalog.runtime import snapshot


@pytest.fixture
def shop(db, server, running_stage):
    return Site(server, running_stage)


@pytest.fixture
def sign_in(shop, browser):
    contexts, errors = [], []

    def signed_in(name, *groups, **fields):
        client = Client()
        client.force_login(user(name, *groups, is_staff=True, **fields))
        contexts.append(context := browser.new_context(base_url=shop.server.url))
        cookie = {"name": "sessionid", "value": client.cookies["sessionid"].value}
        context.add_cookies([cookie | {"url": shop.server.url}])
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(error))
        return page

    yield signed_in
    for context in contexts:
        context.close()
    assert not errors


@pytest.fixture
def operator(sign_in):
    return sign_in("olga", "Operators")


def follow(control):
    """Clicks, and waits for the next page. A click alone returns while that is still on its way."""
    with control.page.expect_navigation():
        control.click()


def save(page, **fields):
    for name, value in fields.items():
        field = page.locator(f"[name='{name}']")
        is_choice = field.evaluate("element => element.tagName") == "SELECT"
        field.select_option(label=value) if is_choice else field.fill(value)
    follow(page.locator("[name=_save]"))


def edit(page, row):
    page.goto(f"/admin/{row._meta.app_label}/{row._meta.model_name}/{row.pk}/change/")


def say(page, text):
    page.get_by_label("Message").fill(text)
    page.get_by_label("Message").press("Enter")
    expect(page.get_by_role("button", name="Send")).to_be_visible()


def test_an_operator_registers_a_tool_chats_with_it_and_an_auditor_sees_the_call(
    shop, operator, sign_in
):
    operator.goto("/admin/toolcatalog/credential/add/")
    save(operator, name="erp", origin=f" {shop.stage.url}/ ", secret="s3cret-s3cret")
    operator.goto("/admin/toolcatalog/tool/add/")
    operator.check("[name=read_only]")
    save(
        operator,
        name="stock",
        description="Stock of one item.",
        config_url=shop.stage.url + "/tools/stock/{item}",
        credential="erp",
        parameters='{"properties": {"item": {"type": "string"}, "note": {}}}',
    )
    operator.goto("/admin/chat/assistant/add/")
    operator.click(".field-tools .select2")
    operator.get_by_role("option", name="stock").click()
    save(operator, slug="shop", name="Shop")

    operator.goto("/")
    markup = "<img src=x onerror=injected()>"
    calls = f'[{{"name": "stock", "arguments": {{"item": "tea", "note": "{markup}"}}}}]'
    say(operator, f'{{"rounds": [{{"calls": {calls}}}, {{"text": "{markup}"}}]}}')
    expect(operator.locator(".call[data-status=ok]")).to_contain_text("stock")
    expect(operator.locator(".answer")).to_have_text(markup)
    operator.goto("/admin/toolcatalog/tool/")
    expect(operator.locator("td.field-calls")).to_have_text("1")

    auditor = sign_in("audrey", "Auditors")
    auditor.goto("/admin/toolcatalog/toolcall/?q=stock")
    follow(auditor.locator("#result_list th.field-started_at a"))
    expect(auditor.locator("#content")).to_contain_text(f'{{"item":"tea","note":"{markup}"}}')
    follow(auditor.get_by_role("link", name=Turn.objects.get().id))
    expect(auditor.locator("#content")).to_contain_text(markup)


def test_a_form_keeps_what_a_file_spelt_loosely(shop, operator):
    python = {"name": "quote", "kind": "python", "config": {"function": "quote"}}
    shop.install(python, shop.write("w", config={"method": "delete", "url": shop.stage.url}))
    for tool in Tool.objects.all():
        edit(operator, tool)
        save(operator)
    assert [tool.config for tool in Tool.objects.all()] == [
        {"function": "tests.sample_tools.quote"},
        {"method": "DELETE", "url": shop.stage.url},
    ]


def test_a_python_tool_is_picked_from_a_list(operator):
    operator.goto("/admin/toolcatalog/tool/add/")
    save(operator, name="quote", kind="python", config_function="tests.sample_tools.quote")
    assert snapshot.load().tools["quote"].description == "Prices a stay."


def test_saving_a_tool_unchanged_changes_nothing(shop, operator):
    needs = [{"tool": "a", "with": {"tag": "arguments.tag"}}]
    rich = shop.write(
        "b",
        depends_on=needs,
        groups=["HR"],
        bindings={"delay_ms": "user.id"},
        fallback_prompt="One.\nTwo.",
    )
    shop.install(shop.read("a"), rich)
    before = snapshot.load().tools["b"].version
    edit(operator, Tool.objects.get(name="b"))
    save(operator)
    expect(operator.get_by_text("changed successfully")).to_be_visible()
    assert snapshot.load().tools["b"].version == before
    assert Tool.objects.get(name="b").dependencies.get().given == needs[0]["with"]


@pytest.mark.parametrize(
    ("fields", "complaint"),
    [
        ({"name": "b"}, "already exists"),
        (
            {"config_url": "https://shop.example/{typo}"},
            "{typo} is not one of the tool's parameters",
        ),
        ({"parameters": "{nope"}, "This is not JSON"),
        ({"parameters": '{"properties": {"a": {"type": "text"}}}'}, "not a valid JSON Schema"),
        ({"bindings": '{"tag": "results.x.id"}'}, "tag: results.x is not available"),
        ({"timeout_ms": "30001"}, "assistant shop: batch_timeout_ms"),
        ({"name": "renamed"}, "tool b: bindings: tag: results.a"),
    ],
)
def test_a_mistake_is_refused_with_what_was_typed_kept(shop, operator, fields, complaint):
    shop.install(
        shop.read("a"), shop.read("b", depends_on=["a"], bindings={"tag": "results.a.tag"})
    )
    before = snapshot.load().tools["a"].version
    edit(operator, Tool.objects.get(name="a"))
    save(operator, **fields)
    expect(operator.get_by_text(complaint).first).to_be_visible()
    assert (
        operator.get_by_text(complaint).first.bounding_box()["y"]
        < operator.locator("#dependencies-group").bounding_box()["y"]
    )
    for name, value in fields.items():
        expect(operator.locator(f"[name={name}]")).to_have_value(value)
    assert snapshot.load().tools["a"].version == before


def test_a_cycle_is_refused_with_its_path(shop, operator):
    shop.install(shop.read("a"), shop.read("b", depends_on=["a"]))
    edit(operator, Tool.objects.get(name="a"))
    operator.get_by_text("Add another Prerequisite").click()
    save(operator, **{"dependencies-0-prerequisite": "b"})
    expect(operator.locator("#content")).to_contain_text("forms a cycle: b → a → b")
    assert not Tool.objects.get(name="a").dependencies.exists()


def test_an_assistant_is_refused_without_a_gate_of_its_tools(shop, operator):
    shop.install(shop.read("a"), shop.read("b", depends_on=["a"]))
    edit(operator, Assistant.objects.get())
    operator.locator("[name=tools]").select_option(label="b", force=True)
    save(operator)
    expect(operator.locator("#content")).to_contain_text("so it must have a too")


def test_groups_can_be_unticked_and_deleting_one_opens_nothing(shop, operator):
    shop.install(shop.read("a", groups=["HR"]))
    Group.objects.filter(name="HR").delete()
    assert snapshot.load().tools["a"].groups == {"HR"}
    edit(operator, Tool.objects.get())
    operator.get_by_label("HR").uncheck()
    save(operator)
    assert Tool.objects.get().groups == []


def test_a_secret_is_never_shown_and_does_not_follow_its_credential_to_another_origin(
    shop, operator
):
    stored = {"name": "erp", "origin": "https://erp.example", "secret": "s3cret-s3cret"}
    shop.install(extra={"credentials": [stored]})
    edit(operator, credential := Credential.objects.get())
    assert "s3cret" not in operator.content() and credential.sealed not in operator.content()
    save(operator, origin="https://evil.example")
    expect(operator.locator("#content")).to_contain_text("secret again")
    save(operator, origin="https://erp.example", name="renamed")
    assert Credential.objects.get(name="renamed").reveal().value == "Bearer s3cret-s3cret"


def test_an_operator_restores_a_disabled_tool(shop, operator):
    shop.install(shop.read("a"))
    Outage.objects.create(tool=Tool.objects.get(), user_id=0, until=9e9, pause_s=30)
    operator.goto("/admin/toolcatalog/tool/")
    expect(operator.locator("td.field-state")).to_have_text("Disabled")
    operator.check("[name=_selected_action]")
    operator.select_option("[name=action]", "restore_tools")
    follow(operator.locator("[name=index]"))
    expect(operator.locator("td.field-state")).to_have_text("On")
    assert BreakerEvent.objects.get().reason == "restored by olga"


def test_each_role_sees_its_own_screens_and_no_one_can_change_a_record(shop, operator, sign_in):
    shop.install(shop.read("a"))
    operator.goto("/")
    say(operator, '{"rounds": [{"calls": [{"name": "a"}]}]}')
    auditor, root = sign_in("audrey", "Auditors"), sign_in("root", is_superuser=True)
    catalog = ("toolcatalog/tool", "toolcatalog/credential", "chat/assistant", "chat/modelendpoint")
    records = ("toolcatalog/toolcall", "toolcatalog/turn")
    for screen in (*catalog, *records, "auth/user", "auth/group", "chat/token"):
        codes = [page.request.get(f"/admin/{screen}/").status for page in (operator, auditor, root)]
        assert codes == [200 if screen in catalog else 403, 200 if screen in records else 403, 200]
    for screen, row in zip(records, (ToolCall.objects.get(), Turn.objects.get()), strict=True):
        assert root.request.get(f"/admin/{screen}/add/").status == 403
        assert root.request.get(f"/admin/{screen}/{row.pk}/delete/").status == 403
        edit(root, row)
        expect(root.locator("[name=_save]")).to_have_count(0)


def test_the_chat_page_stops_survives_a_reload_and_keeps_a_refused_message(shop, operator):
    shop.install()
    operator.goto("/")
    box = operator.get_by_label("Message")
    say(operator, "x" * 32_001)
    expect(operator.get_by_role("alert")).to_contain_text("at most 32,000")
    expect(box).to_have_value("x" * 32_001)
    say(operator, "Hello")
    box.fill('{"rounds": [{"text": "So far", "stall_ms": 60000}]}')
    box.dispatch_event("keydown", {"key": "Enter", "isComposing": True})
    expect(operator.locator(".turn")).to_have_count(1)
    box.press("Enter")
    expect(operator.locator(".answer")).to_have_text(["Done.", "So far"])
    operator.reload()
    expect(operator.locator(".answer")).to_have_text(["Done.", "So far"])
    operator.get_by_role("button", name="Stop").click()
    expect(operator.locator(".ending")).to_have_text("Stopped.")


def test_prerequisites_can_be_swapped_but_not_listed_twice(shop, operator):
    shop.install(shop.read("a"), shop.read("b"), shop.read("c", depends_on=["a", "b"]))
    edit(operator, tool := Tool.objects.get(name="c"))
    save(operator, **{"dependencies-0-prerequisite": "b"})
    expect(operator.locator("#content")).to_contain_text("only once")
    save(operator, **{"dependencies-1-prerequisite": "a"})
    assert [link.prerequisite.name for link in tool.dependencies.all()] == ["b", "a"]


def test_the_list_shows_what_is_broken_and_a_broken_tool_can_be_switched_off(shop, operator):
    off = shop.read("c", enabled=False)
    shop.install(
        shop.read("a"), shop.read("b", depends_on=["a"]), off, shop.read("d", depends_on=["c"])
    )
    Tool.objects.filter(name="a").update(kind="python", config={"function": "gone"})
    operator.goto("/admin/toolcatalog/tool/")
    states = ["Broken: config", "Broken: a prerequisite", "Switched off", "Needs c"]
    expect(operator.locator("td.field-state")).to_have_text(states)
    operator.locator("[name=_selected_action]").first.check()
    operator.select_option("[name=action]", "switch_off")
    follow(operator.locator("[name=index]"))
    expect(operator.locator("td.field-state").first).to_have_text("Switched off")


def test_a_credential_can_change_its_kind(shop, operator):
    stored = {"name": "erp", "origin": "https://erp.example", "secret": "s3cret-s3cret"}
    shop.install(extra={"credentials": [stored | {"kind": "header", "header": "X-Key"}]})
    edit(operator, Credential.objects.get())
    save(operator, kind="Bearer token")
    assert Credential.objects.get().reveal().value == "Bearer s3cret-s3cret"


def test_stop_withdraws_a_message_that_could_not_be_sent(shop, operator):
    shop.install()
    operator.goto("/")
    Assistant.objects.update(slug="away")  # so that the socket is refused
    Revision.advance()
    operator.route("**/chat/shop/", lambda route: route.abort())
    operator.get_by_label("Message").fill("Refund it")
    operator.get_by_label("Message").press("Enter")
    expect(operator.get_by_role("alert")).to_contain_text("Reconnecting")
    operator.get_by_role("button", name="Stop").click()
    Assistant.objects.update(slug="shop")
    Revision.advance()
    operator.wait_for_url("**conversation=*")
    expect(operator.get_by_label("Message")).to_have_value("Refund it")
    say(operator, "Hello")
    assert [turn.question for turn in Turn.objects.all()] == ["Hello"]


def test_a_turn_whose_server_died_stays_on_the_page_and_ends_as_interrupted(shop, operator):
    shop.install()
    operator.goto("/")
    say(operator, "Hello")
    Turn.objects.update(status="running", lease_until=9e9)
    operator.reload()
    expect(operator.locator(".turn[data-status=running] .question")).to_have_text("Hello")
    Turn.objects.update(status="interrupted")
    expect(operator.locator(".ending")).to_have_text("This answer was interrupted.")
