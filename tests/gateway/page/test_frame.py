import re

from playwright.sync_api import expect

from omni_ascend.settings.keys import add_key, revoke_key
from tests.gateway.page.browsing import ScriptedTurns
from tests.gateway.page.reasons import GATEWAY_REASONS
from tests.support.samples import image_bytes
from tests.support.serving import start_serve

KEY = "k+/=?>~>>>???"


def test_only_the_page_files_are_served_and_under_a_strict_policy(served):
    page = served.get("/")
    policy = page.headers["Content-Security-Policy"]
    assert policy.startswith("default-src 'none'")
    policy, inline_scripts = re.subn(r" 'sha256-[^']+'", "", policy)
    assert inline_scripts == 1
    assert set(re.findall(r" ([^\s;]+)", re.sub(r"; \S+", "", policy))) == {
        "'none'",
        "'self'",
        "'script'",
        "blob:",
    }
    assert served.get("/static/main.js").headers["Content-Type"].startswith("text/javascript")
    for path in ("/static/", "/static/missing.js", "/static/%2e%2e/routes.py"):
        assert served.get(path).status_code == 404


def test_these_tests_notice_a_script_error(tab):
    tab.page.evaluate("setTimeout(() => { Promise.reject(new Error('Lost')); null.thrown; })")
    tab.wait_until(lambda: len(tab.errors) == 2, "both errors")
    tab.errors.clear()


def test_the_engine_is_described_and_marked_as_simulated(tab):
    expect(tab["#simulated"]).to_be_visible()
    tab.ask("Hello")
    expect(tab["#engines li"]).to_contain_text(re.compile(r"Ready.*simulator.*\d+ ms"))


def test_what_the_server_lacks_is_not_offered(tab, served):
    plain = served.status() | {"simulated": False, "speech": False, "vision": False}
    tab.page.route("**/status", lambda route: route.fulfill(json=plain))
    expect(tab["#speak"]).to_be_hidden()
    expect(tab["#simulated"]).to_be_hidden()
    tab.ask("Hello")
    assert not served.journal()[-1]["speech"]


def test_calls_that_are_off_are_said_to_be(tab, served):
    status = served.status() | {"calls": False}
    tab.page.route("**/status", lambda route: route.fulfill(json=status))
    expect(tab["#call-starter"]).to_contain_text("Calls are off on this server (--no-calls)")
    tab["#message"].fill("Typing does not turn them on")
    expect(tab["#start-call"]).to_have_text("Calls are off")
    for button in ("#call-starter", "#start-call"):
        expect(tab[button]).to_be_visible()
        expect(tab[button]).to_be_disabled()


def test_the_key_is_asked_for_kept_out_of_addresses_and_outlives_a_reload(open_tab, tmp_path):
    with start_serve(tmp_path, "--api-key", KEY) as served:
        tab = open_tab(served.url)
        for attempt in ("错误", KEY):
            tab["#key"].fill(attempt)
            tab["#key"].press("Enter")
            expect(tab["#key-wrong"]).to_be_visible(visible=attempt != KEY)
        expect(tab["#key-dialog"]).to_be_hidden()
        expect(tab["#message"]).to_be_focused()
        tab.reload()
        expect(tab["#message"]).to_be_focused()
        expect(tab.ask("Hello")).to_contain_text('text "Hello"')
        paths = {address.split("/", 3)[3] for address in tab.addresses()}
        assert {path for path in paths if not path.startswith("static/")} == {
            "",
            "status",
            "backend",
            "page/markdown",
        }
    expect(tab["#health"]).to_have_text("Offline")
    tab.send("Anyone?")
    expect(tab["#problem"]).to_contain_text("cannot be reached")
    expect(tab["#message"]).to_have_value("Anyone?")
    tab["#dismiss"].click()
    tab["#start-call"].click()
    expect(tab["#problem"]).to_contain_text("cannot be reached")


def test_a_key_is_named_can_be_changed_and_is_explained_when_it_fails(open_tab, home):
    anna, bo = (add_key(home, name) for name in ("anna", "bo"))
    watcher = add_key(home, "watcher", read_only=True)
    with start_serve(home) as served:
        tab = open_tab(served.url)

        def enter(key):
            tab["#key"].fill(key)
            tab["#key"].press("Enter")

        for title in ("This server needs a key", "此服务需要密钥"):
            expect(tab["#key-title"]).to_have_text(title)
            tab["#language"].click()
        enter(watcher)
        expect(tab["#key-wrong"]).to_contain_text("read-only")
        enter(bo)
        expect(tab["#key-name"]).to_have_text("In use: bo")
        tab.button("Change key").click()
        enter(anna)
        expect(tab["#key-name"]).to_have_text("In use: anna")
        tab["#message"].fill("Half a")
        revoke_key(home, "anna")
        expect(tab["#locked"]).to_contain_text("key anna, which may have been revoked")
        tab.page.keyboard.type(" thought")
        expect(tab["#message"]).to_have_value("Half a thought")
        tab.button("Enter a key").click()
        enter(bo)
        expect(tab["#locked"]).to_be_hidden()
        expect(tab.ask("Back")).to_contain_text('text "Back"')


def test_an_error_goes_when_its_cause_has_gone(tab):
    tab.page.route(re.compile("/(status|backend)$"), lambda route: route.abort())
    sockets = []
    tab.page.route_web_socket("**/backend", lambda socket: sockets.append(socket))
    tab.reload()
    expect(tab["#health"]).to_have_text("Offline")
    tab.send("Anyone?")
    tab.wait_until(lambda: sockets, "a session")[0].close()
    expect(tab["#problem"]).to_be_visible()
    tab.page.unroute_all()
    expect(tab["#problem"]).to_be_hidden()


def test_a_chat_says_that_the_model_is_loading(open_tab, tmp_path):
    with start_serve(tmp_path, env={"OMNI_SIMULATOR_LOAD_SECONDS": 600}, wait=False) as served:
        tab = open_tab(served.url)
        tab.send("Hello")
        expect(tab[".wait"]).to_contain_text("The model is loading")


def test_a_refusal_is_in_the_page_language_above_the_server_message(open_tab, served):
    tab = open_tab(served.url, locale="zh-CN")
    tab.send("x" * 5000)
    expect(tab["#problem strong"]).to_have_text("这条消息超出了模型的上下文长度。")
    expect(tab["#problem .detail"]).to_contain_text("characters would fit")


def test_language_and_theme_follow_the_browser_until_chosen(open_tab, served):
    tab = open_tab(served.url, locale="zh-CN", color_scheme="dark")
    expect(tab["#health"]).to_have_text("就绪")
    expect(tab["html"]).to_have_css("color-scheme", "dark")
    tab["#language"].click()
    tab["#theme"].click()
    expect(tab["#engines"]).to_contain_text("Device")
    tab.reload()
    expect(tab["#health"]).to_have_text("Ready")
    expect(tab["html"]).to_have_css("color-scheme", "light")


def test_both_languages_have_the_same_words_and_blanks(tab):
    english, chinese = (
        {key: set(re.findall(r"{\w+}", text)) for key, text in words.items()}
        for words in (
            tab.page.evaluate(f"import('./static/text/{name}.js').then((m) => m.default)")
            for name in ("en", "zh")
        )
    )
    reasons = {f"problem.{reason}": set() for reason in GATEWAY_REASONS}
    assert english | reasons == chinese
    used = re.findall(r'data-(?:text|label|placeholder)="([^"]+)"', tab.page.content())
    assert set(used) <= set(english)


def test_it_fits_a_small_phone(open_tab, served):
    tab = open_tab(served.url, viewport={"width": 320, "height": 568}, has_touch=True)
    tab.hold_speech()  # Stop then stays beside Send, and the row is at its fullest
    tab.ask("w" * 200)
    tab.attach("a very long name " * 10, image_bytes())
    expect(tab["#start-call span"]).to_be_visible()
    for button in tab["header button:visible, #composer button:visible"].all():
        expect(button).to_be_in_viewport(ratio=1)
        expect(button).to_have_accessible_name(re.compile(r"\S"))
    assert tab["#scroller"].evaluate("(box) => box.scrollWidth - box.clientWidth") == 0
    expect(tab[".reply footer"]).to_be_in_viewport()
    expect(tab["#engines"]).to_be_hidden()
    tab["#health"].click()
    expect(tab["#engines"]).to_be_in_viewport(ratio=1)


def test_the_settings_have_a_name_take_the_focus_and_close_on_escape(open_tab, served):
    tab = open_tab(served.url, viewport={"width": 390, "height": 700})
    turns = ScriptedTurns(tab)
    turns.begin("Talk")
    turns.say("Going")
    for name, drawer in (("Settings", "#panel"), ("Conversations", "#chats")):
        tab.button(name).click()
        expect(tab[drawer]).to_be_focused()
        tab.page.keyboard.press("Escape")
        expect(tab[drawer]).to_be_hidden()
        expect(tab.button(name)).to_be_focused()
    turns.say(" onward")
