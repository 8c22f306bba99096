import email
import email.policy
import hmac
import json
from base64 import b64decode, b64encode
from datetime import timedelta
from functools import partial

import pytest
from aiosmtpd.controller import Controller
from aiosmtpd.smtp import AuthResult
from pydantic import SecretStr

from tests.harness.patience import eventually, in_thread
from tests.harness.site import answer
from workers.notify.notifier import Notifier, run
from workers.notify.turns import RETRY_SECONDS
from workers.store import endpoints
from workers.web.probe import free_port


def hook(client, url):
    return client("POST", "notifications", json={"kind": "webhook", "address": url})


def log(client, endpoint):
    return client("GET", f"notifications/{endpoint['id']}/deliveries")["items"][::-1]


def test_a_webhook_is_signed_retried_with_one_id_and_logged(web, site):
    endpoint = hook(web.studio, site.add("/hook", answer(status=500)))
    hook(web.client("owner", "rival"), site.add("/rival", answer()))
    web.register(reference="R-1")
    web.see("https://a.example/é")
    web.notify()
    site.add("/hook", answer())
    web.notify()
    web.notify()

    assert [request.path for request in site.requests] == ["/hook"] * 2
    assert len({request.headers["webhook-id"] for request in site.requests}) == 1
    headers, body = site.requests[1].headers, site.requests[1].body
    signed = f"{headers['webhook-id']}.{headers['webhook-timestamp']}.".encode() + body
    digest = hmac.digest(b64decode(endpoint["secret"].removeprefix("whsec_")), signed, "sha256")
    assert headers["webhook-signature"] == f"v1,{b64encode(digest).decode()}"
    event, (alert,) = json.loads(body), web.studio.alerts()
    assert event["type"] == "alert.raised"
    assert event["data"] == alert | {"link": f"{web.settings.dashboard_url}/alerts/{alert['id']}"}
    (delivery,) = log(web.studio, endpoint)
    assert (delivery["state"], ["500" in str(each["problem"]) for each in delivery["attempts"]]) == (
        "delivered",
        [True, False],
    )
    assert endpoint["secret"] not in str(web.studio("GET", "notifications")) + web.studio("GET", "/settings").text


def test_an_endpoint_that_hangs_delays_no_other(web, site, monkeypatch):
    monkeypatch.setattr("workers.notify.webhooks.ANSWER_SECONDS", 600)
    for number in range(5):
        hook(web.studio, site.add(f"/hangs{number}", lambda request: request.server.closing.wait()))
    alive = hook(web.studio, site.add("/alive", answer()))
    web.register()
    notifier, turns = Notifier(web.settings, web.pipeline.engine), []
    for number in (1, 2):
        web.see(f"https://a.example/{number}")
        eventually(
            lambda: turns.extend(notifier.step()) or {d["state"] for d in log(web.studio, alive)} == {"delivered"}
        )
    assert web.pipeline.sql("SELECT count(*) FROM deliveries WHERE attempts <> '[]'") == [(2,)]
    site.closing.set()
    for turn in turns:
        turn.join()


def test_the_role_sends_what_a_dead_notifier_had_claimed_once_its_lease_ends(web, site):
    hook(web.studio, site.add("/hook", answer()))
    web.register()
    web.see("https://a.example/1")
    with web.pipeline.engine.begin() as connection:
        assert endpoints.claim(connection, ["webhook"], [], 1, timedelta(seconds=1))
        assert not endpoints.claim(connection, ["webhook"], [], 1, timedelta(seconds=1))
    with in_thread(partial(run, web.settings)):
        eventually(lambda: web.pipeline.sql("SELECT FROM deliveries WHERE state = 'delivered'"))
    assert len(site.requests) == 1


def test_a_delivery_is_given_up_and_can_be_sent_again(web, site):
    endpoint = hook(web.studio, site.add("/hook", answer(status=400)))
    web.register()
    web.see("https://a.example/1")
    for _ in range(len(RETRY_SECONDS) + 2):
        web.notify()
    assert [(each["state"], len(each["attempts"])) for each in log(web.studio, endpoint)] == [("failed", 11)]

    site.add("/hook", answer(status=410))
    web.studio("POST", f"notifications/{endpoint['id']}/test")
    web.notify()
    assert not web.studio("GET", "notifications")["items"][0]["enabled"]
    site.add("/hook", answer())
    assert web.studio("POST", f"notifications/{endpoint['id']}/retry") == {"deliveries": 2}
    web.notify()
    assert [each["state"] for each in log(web.studio, endpoint)] == ["delivered"] * 2


def test_allowed_uses_notify_no_one(web, site):
    endpoint = hook(web.studio, site.add("/hook", answer()))
    web.register()
    web.studio.allow("before.example")
    for name in ("before", "after", "never"):
        web.see(f"https://{name}.example/")
    web.studio.allow("after.example")
    web.notify()
    assert [json.loads(request.body)["data"]["site"] for request in site.requests] == ["never.example"]
    assert [each["state"] for each in log(web.studio, endpoint)] == ["skipped", "delivered"]


def test_a_use_that_is_no_longer_allowed_notifies(web, site):
    hook(web.studio, site.add("/hook", answer()))
    web.register()
    rule = web.studio.allow("client.example")["rule"]
    web.see("https://client.example/cat.jpg")
    web.studio("DELETE", f"rules/{rule['id']}")
    web.notify()
    assert [json.loads(request.body)["type"] for request in site.requests] == ["alert.reopened"]
    assert web.pipeline.sql("SELECT count(*) FROM outbox") == [(1,)]


def test_a_digest_that_had_nothing_to_tell_does_not_delay_the_next(web):
    web.studio("POST", "notifications", json={"kind": "digest", "address": "me@studio.example"})
    web.register()
    web.see("https://client.example/cat.jpg")
    web.studio.allow("client.example")
    web.notify()
    assert web.pipeline.sql("SELECT state, e.due_at <= now() FROM deliveries, endpoints e") == [("skipped", True)]


def test_a_private_address_is_refused_unless_the_operator_allows_it(web, site):
    endpoint = hook(web.studio, site.add("/hook", answer()))
    web.studio("POST", f"notifications/{endpoint['id']}/test")
    web.notify(webhook_networks=())
    assert (site.requests, "NDR_WEBHOOK_NETWORKS" in log(web.studio, endpoint)[0]["attempts"][0]["problem"]) == (
        [],
        True,
    )
    web.http.app.state.settings = web.settings.model_copy(update={"webhook_networks": ()})
    refusal = web.studio("POST", "notifications", 422, json={"kind": "webhook", "address": site.url("/hook")})
    assert "NDR_WEBHOOK_NETWORKS" in refusal["detail"]


class Mailbox:
    def __init__(self):
        self.mails, self.answer = [], "451 Not now"

    async def handle_DATA(self, server, session, envelope):
        self.mails.append((envelope.rcpt_tos, email.message_from_bytes(envelope.content, policy=email.policy.default)))
        return self.answer


@pytest.mark.filterwarnings("ignore:Session.login_data is deprecated", "ignore:Requiring AUTH while not requiring TLS")
def test_a_digest_sums_up_the_alerts_since_the_last(web):
    def authenticate(*given):
        return AuthResult(success=(given[-1].login, given[-1].password) == (b"ndr", b"p@ss"))

    box, port = Mailbox(), free_port()
    options = {"authenticator": authenticate, "auth_required": True, "auth_require_tls": False, "ready_timeout": 60}
    server, url = Controller(box, "127.0.0.1", port, **options), SecretStr(f"smtp://ndr:p%40ss@127.0.0.1:{port}")
    web.studio("POST", "notifications", json={"kind": "digest", "address": "me@studio.example"})
    web.register(title="<b>Chat é</b>")
    for address in ("https://a.example/1", "https://a.example/2", "https://b.example/"):
        web.see(address)
    assert Notifier(web.settings.model_copy(update={"smtp_url": url}), web.pipeline.engine).step() == []
    server.start()
    try:
        for box.answer in ("451 Not now", "250 OK", "250 OK"):
            web.notify(smtp_url=url)
    finally:
        server.stop()
    _, (recipients, mail) = box.mails
    assert (recipients, mail["Subject"]) == (["me@studio.example"], "3 new alerts on 2 sites for studio")
    assert "a.example: 2 alerts" in mail.get_body("plain").get_content()
    assert "&lt;b&gt;Chat é" in mail.get_body("html").get_content()
