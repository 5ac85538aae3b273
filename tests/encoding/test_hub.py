"""What is said when the hub gives no model. The real client asks a stand-in on this machine."""

import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import PurePosixPath

import pytest

import napari_ttis as ttis
from tests.encoding.encoders import loaded, needs_extra

pytestmark = needs_extra
CAUSES = ("gated", "Access was refused", "not found", "busy or down", "cannot be reached")
MISSING = 404, "EntryNotFound"


class Answers(BaseHTTPRequestHandler):
    def do_HEAD(self):
        answer = self.server.answers.get(PurePosixPath(self.path).name, self.server.usual)
        if answer == "silence":
            self.server.is_done.wait()
        elif isinstance(answer, bytes):
            self.reply(200, {"ETag": "abc", "X-Repo-Commit": "0" * 40}, answer)
        elif answer == "cut":
            self.reply(200, {"ETag": "abc", "X-Repo-Commit": "0" * 40, "Content-Length": "9"})
        else:
            status, code = answer
            self.reply(status, {"X-Error-Code": code})

    def do_GET(self):
        self.do_HEAD()

    def reply(self, status, headers, body=b""):
        self.send_response(status)
        for name, value in ({"Content-Length": str(len(body))} | headers).items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    from huggingface_hub import constants, file_download
    from transformers.utils import hub as transformers_hub

    def only_loopback(host, *arguments, resolve=socket.getaddrinfo):
        if host != "127.0.0.1":
            pytest.fail(f"{host} was asked, in place of the stand-in")
        return resolve(host, *arguments)

    server = ThreadingHTTPServer(("127.0.0.1", 0), Answers)
    server.answers, server.usual, server.is_done = {}, MISSING, threading.Event()
    endpoint = f"http://127.0.0.1:{server.server_port}"
    template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, endpoint)
    settings = {
        "ENDPOINT": endpoint,
        "HUGGINGFACE_CO_URL_TEMPLATE": template,
        "HF_HUB_CACHE": str(tmp_path / "hub"),
        "HF_HUB_OFFLINE": False,
        "HF_HUB_DISABLE_IMPLICIT_TOKEN": True,
        "HF_HUB_ETAG_TIMEOUT": 0.5,
    }
    for name, value in settings.items():
        monkeypatch.setattr(constants, name, value)
    monkeypatch.setattr(file_download, "_ETAG_RETRY_TIMEOUT", 0.05, raising=False)
    monkeypatch.setattr("time.sleep", lambda _: None)  # the client waits between its tries
    monkeypatch.setattr(transformers_hub, "_hf_api", None, raising=False)  # it keeps an endpoint
    monkeypatch.setattr(socket, "getaddrinfo", only_loopback)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("DISABLE_SAFETENSORS_CONVERSION", "true")
    threading.Thread(target=server.serve_forever, args=[0.01]).start()
    yield server
    server.is_done.set()
    server.shutdown()
    server.server_close()


def causes(name):
    with pytest.raises(ttis.InputError, match=r"cannot be downloaded.*--weights") as caught:
        loaded(name)
    return [cause for cause in CAUSES if cause in str(caught.value)]


@pytest.mark.parametrize("name", ["uni", "phikon", "someone/model"])
@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        ((401, "GatedRepo"), "gated"),
        ((403, "GatedRepo"), "gated"),
        ((403, ""), "Access was refused"),
        ((401, "RepoNotFound"), "not found"),
        ((404, "RepoNotFound"), "not found"),
        (MISSING, "not found"),
        *(((status, ""), "busy or down") for status in (429, 500, 502, 503, 504)),
        ((200, ""), "cannot be reached"),
        ("cut", "cannot be reached"),
    ],
)
def test_the_cause_is_what_the_hub_answered(hub, name, answer, cause):
    hub.usual = answer
    assert causes(name) == [cause]


def test_a_hub_that_is_silent_or_gone_cannot_be_reached(hub):
    hub.usual = "silence"
    assert causes("uni") == ["cannot be reached"]
    hub.is_done.set()
    hub.shutdown()
    hub.socket.close()
    assert causes("uni") == ["cannot be reached"]


def test_a_missing_alternative_does_not_hide_the_cause(hub):
    hub.answers = {"model.safetensors": (503, "")}
    assert causes("uni") == ["busy or down"]


@pytest.mark.parametrize("model", ["tiny", "clip"])
@pytest.mark.parametrize(
    ("answer", "cause"), [((503, ""), "busy or down"), ((403, "GatedRepo"), "gated")]
)
def test_the_cause_is_found_under_a_librarys_own_error(hub, request, model, answer, cause):
    config = request.getfixturevalue(model) / "config.json"
    hub.answers, hub.usual = {"config.json": config.read_bytes()}, answer
    assert causes("someone/model") == [cause]


def test_a_fault_of_the_cache_is_not_blamed_on_the_hub(hub, tmp_path):
    hub.usual = b"weights"
    (tmp_path / "hub").touch()
    with pytest.raises(ttis.InputError, match="cannot be loaded") as caught:
        loaded("uni")
    assert "gated" not in str(caught.value)
