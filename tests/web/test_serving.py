"""The server as other machines and other programs meet it."""

import io
import json
import multiprocessing
import os
import re
import signal
import socket
import sqlite3
import threading
import time
import urllib.request
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from PIL import Image
from skimage import data
from werkzeug.exceptions import ServiceUnavailable
from werkzeug.test import create_environ, run_wsgi_app

from sktexton import ImageIndex, processes
from sktexton.cli import main
from sktexton.index import Hits
from sktexton.index.sources import MAX_NAMES
from sktexton.web import create_app, workers
from sktexton.web.access import Address
from sktexton.web.collection import KEPT_SECONDS, Collection
from tests.web.serving import app_of, serving, wait_for

TOKEN = "a/long+token=of&mine"


def jpeg(pixels):
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=90)
    return file.getvalue()


def form(pixels, **fields):
    return {"image": (io.BytesIO(jpeg(pixels)), "photo.jpg"), **fields}


def client_of(index, **options):
    client = create_app(index, token=TOKEN, **options).test_client()
    client.environ_base["HTTP_AUTHORIZATION"] = f"Bearer {TOKEN}"
    return client


@pytest.fixture(autouse=True)
def _scratch(tmp_path, monkeypatch):
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(scratch))
    monkeypatch.setattr("signal.signal", lambda *_: None)


@pytest.fixture
def store(tmp_path):
    store = ImageIndex(None, tmp_path / "store.db")
    store.add([data.astronaut(), data.coffee()], ["suit", "cup"], [{"price": 9}, {"price": 2}])
    return store


def test_a_store_is_filled_asked_and_emptied(tmp_path):
    client = client_of(ImageIndex(None, tmp_path / "new.db"), writable=True)
    assert client.post("/api/search", data=form(data.cat())).json == []
    assert "store is empty" in client.get("/").text
    name = "https://shop/a b/é.jpg"
    address, row = f"/api/images/{name}", {"name": "Cat", "price": 12.5}
    assert (
        client.put(address, data=form(data.coffee(), attributes=json.dumps(row))).status_code == 201
    )
    assert client.put(address, data=form(data.cat())).status_code == 200
    assert client.get(address).json["attributes"] == row
    [hit] = client.post("/api/search?n=3", data=form(data.cat()[40:, 60:], where="price=10..")).json
    assert (hit["id"], hit["path"], hit["attributes"], bool(hit["match"])) == (
        name,
        None,
        row,
        True,
    )
    assert client.post("/api/search", data=form(data.cat(), where="price=..10")).json == []
    assert [client.delete(address).status_code for _ in range(2)] == [200, 404]
    assert client.get(address).status_code == 404


def test_a_bad_write_changes_nothing(store):
    client = client_of(store, writable=True)
    for fields in [
        {},
        {"image": "a name, not a file"},
        {"image": (io.BytesIO(jpeg(data.cat())[:3000]), "cut.jpg")},
        form(data.cat(), price="3"),
        *(form(data.cat(), attributes=text) for text in ("{", "[1]", "null", '{"a": [1]}')),
    ]:
        assert client.put("/api/images/cup", data=fields).status_code == 400
    assert client.put("/api/images/%ff", data=form(data.cat())).status_code == 400
    assert (store.search([data.coffee()])[0].id, store.attributes(["cup"])) == (
        "cup",
        [{"price": 2}],
    )


@pytest.mark.parametrize(
    ("row", "limit"),
    [
        ({"price": 10**400}, "64 bits"),
        ({"price": -(2**63) - 1}, "64 bits"),
        ({"n" * 201: 1}, "200 characters"),
        ({"a": "x" * 60_000, "b": "x" * 60_000}, "100,000 characters"),
        (dict.fromkeys(map(str, range(MAX_NAMES)), 1), "256 names"),  # The other image has one.
    ],
)
def test_attributes_past_a_limit_are_refused_however_they_are_written(store, row, limit):
    fields = form(data.cat(), attributes=json.dumps(row))
    reply = client_of(store, writable=True).put("/api/images/cup", data=fields)
    assert (reply.status_code, limit in reply.json["error"]) == (400, True)
    with pytest.raises(ValueError, match=limit):
        store.set_attributes(["cup"], [row])
    assert store.columns() == {"price": [9, 2]}


def test_a_store_from_before_the_limits_is_read_whole_and_can_be_mended(store):
    row = {"price": 10**400} | {f"name {i}": i for i in range(8000)}
    with closing(sqlite3.connect(store.index_file)) as db, db:
        db.execute("REPLACE INTO attributes VALUES (?, ?)", (b"cup", json.dumps(row)))
    client, start = client_of(store), time.process_time()
    assert client.get("/").status_code == 200
    assert time.process_time() - start < 5  # Looking each name up among all the others took 19 s.
    assert client.get("/api/images/cup").json["attributes"] == row
    for condition, name in [("price=..10", "suit"), ("price=10..", "cup"), ("price=9", "suit")]:
        found = client.get(f"/api/pictures?where={condition}").json["pictures"]
        assert [each["id"] for each in found] == [name]
    assert store.select({"price": 10**400})[0].id == "cup"
    store.set_attributes(["suit"], [{"price": 2**63 - 1, "name 5": 1}])
    with pytest.raises(ValueError, match="With 'new'"):
        store.set_attributes(["suit"], [{"new": 1}])
    store.set_attributes(["cup"], [{"new": 1}])
    with pytest.raises(ValueError, match="4,096 characters"):
        store.add([data.cat()], ["x" * 5000])


def test_the_app_for_another_server_starts_no_process(folder, monkeypatch):
    monkeypatch.setattr(processes, "SPAWN", None)
    client = client_of(ImageIndex(folder))
    assert client.post("/api/update").status_code == 202
    wait_for(lambda: not client.get("/api/status").json["updating"])
    for kind in ("duplicates", "groups"):
        wait_for(lambda kind=kind: client.get(f"/api/{kind}").status_code != 202)
        assert client.get(f"/api/{kind}").status_code == 200


def test_every_reply_has_a_chunk_as_hypercorn_needs(tmp_path):
    client = client_of(ImageIndex(None, tmp_path / "new.db"))
    with client.head("/static/app.js") as head:
        assert list(head.response) == [b""]
    with client.get("/static/app.js", headers={"If-None-Match": head.headers["ETag"]}) as again:
        assert (again.status_code, list(again.response)) == (304, [b""])


def test_only_a_writable_store_is_written_to(store, folder):
    (index := ImageIndex(folder)).update()
    for client, name in [(client_of(store), "cup"), (client_of(index), "0/0.png")]:
        assert client.put(f"/api/images/{name}", data=form(data.cat())).status_code == 405
        assert client.delete(f"/api/images/{name}").status_code == 405
        assert client.get(f"/api/images/{name}").status_code == 200
    with pytest.raises(ValueError, match="never written"):
        create_app(index, token=TOKEN, writable=True)


def test_every_page_of_a_store(store):
    store.add([data.coffee()], ["mug"])
    client = client_of(store)
    key = client.get("/api/images/suit").json["key"]
    assert max(Image.open(io.BytesIO(client.get(f"/api/pictures/{key}").data)).size) > 100
    store.add([np.pad(data.cat(), [(0, 0), (451, 0), (0, 0)])], ["cat"])  # Its border is not kept.
    shown = client.get(f"/api/pictures/{client.get('/api/images/cat').json['key']}").data
    assert np.divide(*Image.open(io.BytesIO(shown)).size) == pytest.approx(902 / 300, rel=0.05)
    page = client.get(f"/search?q={key}").text
    assert ("cup" in page, "No match" in page) == (True, False)  # It has no pixels to match.
    for kind in ("duplicates", "groups"):
        wait_for(lambda kind=kind: client.get(f"/api/{kind}").status_code != 202)
    for path in ("/", "/duplicates", "/groups", "/api/duplicates?format=csv"):
        assert "mug" in client.get(path).text
    assert "suit" in client.get(f"/groups/{key}").text
    assert client.post("/api/update").status_code == 409


def test_a_click_opens_one_connection(folder, monkeypatch):
    (table := folder / "stock.csv").write_text("file,kind\n0,a\n1,b")
    (index := ImageIndex(folder, table=table)).update()
    client, connect, opened = client_of(index), sqlite3.connect, []
    key, other = (each["key"] for each in client.get("/api/pictures").json["pictures"][:2])

    def counting_connect(*arguments, **options):
        opened.append(arguments)
        return connect(*arguments, **options)

    monkeypatch.setattr(sqlite3, "connect", counting_connect)
    click = f"/search?q={key}"
    refined = f"{click}&like={other}&where=kind=b&tag=kind"
    for path in (click, refined, f"/api{refined}&format=csv", "/", f"/api/pictures/{key}"):
        opened.clear()
        assert (client.get(path).status_code, len(opened)) == (200, 1), path


def test_a_thumbnail_goes_with_its_picture(store):
    client = client_of(store, writable=True)
    address = f"/api/pictures/{client.get('/api/images/cup').json['key']}"
    assert client.get(address).status_code == 200
    client.delete("/api/images/cup")
    assert client.get(address).status_code == 404


def test_pictures_are_listed_with_a_data_frame_and_with_a_broken_table(folder):
    ImageIndex(folder).update()
    (broken := folder / "stock.csv").write_text("kind\nno such picture")
    for table, kind in [(pd.DataFrame({"file": ["0/0.png"], "kind": ["a"]}), "a"), (broken, None)]:
        pictures = client_of(ImageIndex(folder, table=table)).get("/api/pictures").json["pictures"]
        assert (len(pictures), pictures[0]["attributes"].get("kind")) == (24, kind)


@pytest.mark.skipif(os.name != "posix", reason="needs links")
def test_no_reply_holds_an_absolute_path(folder, tmp_path):
    (outside := tmp_path / "out side").mkdir()
    Image.fromarray(data.cat()).save(outside / "cat.png")
    (folder / "link").symlink_to(outside)
    (folder / "notes.jpg").write_text("notes")
    (folder / "copy.png").write_bytes((folder / "0/0.png").read_bytes())
    (table := outside / "stock.csv").write_text(
        f"file,kind\n{folder}/0/1.png,a\n{folder}/0/x.png,b"
    )
    client = client_of(ImageIndex(folder, outside / "index.db", table=table))
    replies = [client.get("/").text, client.post("/api/update").text]
    wait_for(lambda: not client.get("/api/status").json["updating"])
    wait_for(lambda: client.get("/api/duplicates").status_code != 202)
    key, other = (each["key"] for each in client.get("/api/pictures").json["pictures"][:2])
    search = f"search?q={key}&like={other}"
    paths = ["", "files", "duplicates", "?find=bus", search, "search?text=bus", "api/status"]
    paths += [f"api/{search}", f"api/{search}&format=csv", "api/pictures", "api/columns"]
    paths += ["api/duplicates", "api/duplicates?format=csv", "api/search?text=bus"]
    for damage in (
        lambda: None,
        table.unlink,
        lambda: (outside / "index.db").write_text("x" * 999),
    ):
        damage()
        replies += [client.get(f"/{path}").text for path in paths]
    assert "the link leads outside, to out side" in "".join(replies)
    assert "sktexton index FOLDER --index FILE --method siglip" in "".join(replies)
    assert re.findall(f".*{tmp_path.name}.*", "".join(replies)) == []


@pytest.mark.parametrize(
    ("address", "good", "bad"),
    [
        (Address(), ["localhost:1", "127.0.0.1"], ["10.0.0.2", "[::2]", "example.org"]),
        (Address("10.0.0.2"), ["10.0.0.2:80"], ["10.0.0.3", "10.0.0.2.example.org"]),
        (Address("::"), ["10.0.0.3", "[fd00::1]:80"], ["example.org", "1.example.org", ""]),
        (Address(url="https://Shop.example/a"), ["shop.example"], ["example", "a.shop.example"]),
    ],
)
def test_which_hosts_are_answered(address, good, bad):
    assert list(filter(address.has_host, good + bad)) == good


def test_under_a_prefix_behind_a_proxy(store):
    client = client_of(store, url="https://shop.example:443/find/")
    page = client.get("/find/", headers={"Host": "shop.example"}).text
    links = re.findall(r'(?:href|src)="(/.*?)"', page)
    assert links
    assert all(link.startswith("/find/") for link in links)
    stranger = client.application.test_client()
    assert stranger.get(next(link for link in links if "sign=" in link)).status_code == 200
    assert stranger.get("/find/api/status").status_code == 403
    for origin, status in [("https://shop.example", 200), ("https://other.example", 403)]:
        assert client.get("/find/api/status", headers={"Origin": origin}).status_code == status
    assert client.get("/find/", headers={"Host": "other.example"}).status_code == 403


@pytest.mark.parametrize(
    ("url", "host", "prefix"),
    [
        ("http://my_shop:8080", "my_shop:8080", ""),
        ("https://Bücher.example/", "xn--bcher-kva.example", ""),
        ("https://straße.example", "xn--strae-oqa.example", ""),
        ("https://shop.example/café", "shop.example", "/caf%C3%A9"),
        ("https://shop.example/a%20b/検索", "shop.example", "/a%20b/%E6%A4%9C%E7%B4%A2"),
        ("http://[fd00:0:0::1]:80", "[fd00::1]", ""),
    ],
)
def test_a_url_answers_as_a_browser_spells_it(tmp_path_factory, url, host, prefix):
    store = ImageIndex(None, tmp_path_factory.getbasetemp() / "one image.db")
    if not store.index_file.exists():
        store.add([data.cat()], ["cat"])
    app, origin = create_app(store, token=TOKEN, url=url), f"{url.partition(':')[0]}://{host}"

    def ask(path, method="GET", **headers):  # The test client itself fails on a sharp s.
        headers |= {"Host": host, "Origin": origin}
        environ = create_environ(path, method=method, headers=headers)
        body, status, _ = run_wsgi_app(app, environ, buffered=True)
        assert status == "200 OK", (method, path)
        return b"".join(body)

    assert Address(url=url).public_url == origin + prefix
    page = ask(f"{prefix}/", Authorization=f"Bearer {TOKEN}").decode()
    assert "sign=" in page
    for link in re.findall(r'src="(/.*?)"', page):
        ask(link), ask(link, "HEAD")


def test_a_url_that_could_never_answer_is_refused():
    for rest in [
        "a:99999",
        "a:b",
        "a:0",
        "[",
        "a/b/../c",
        "a//b",
        "a/%ff",
        "a/b%3Fc",
        "a?b",
        "me@a",
        "",
        "a b",
    ]:
        with pytest.raises(ValueError, match="must be like"):
            Address(url=f"https://{rest}")


@pytest.mark.skipif(os.name != "posix", reason="needs SIGINT")
def test_a_second_ctrl_c_ends_a_server_whose_workers_are_all_busy(store):
    with (
        serving("serve", store.index_file, "--writable", "--no-browser") as server,
        closing(sqlite3.connect(store.index_file)) as other_writer,
    ):
        other_writer.execute("BEGIN IMMEDIATE")  # Each write now waits for a minute.
        token = f"Host: localhost\r\nAuthorization: Bearer {server.token}"
        for _ in range(4):
            with socket.create_connection(server.base[7:].split(":")) as client:
                client.sendall(f"DELETE /api/images/cup HTTP/1.1\r\n{token}\r\n\r\n".encode())
                time.sleep(0.3)
        for _ in range(2):
            server.process.send_signal(signal.SIGINT)
            time.sleep(0.5)
        server.process.wait(10)
    assert "Traceback" not in server.notes  # Its workers have ended too, and closed that pipe.


@pytest.mark.skipif(os.name != "posix", reason="needs SIGINT")
def test_a_process_that_is_still_starting_leaves_ctrl_c_to_the_server():
    others, job = set(multiprocessing.active_children()), workers.ProcessJob(int)
    [process] = set(multiprocessing.active_children()) - others
    os.kill(process.pid, signal.SIGINT)
    wait_for(lambda: not job.is_running)
    assert (job.result, job.error) == (0, None)


def test_workers_share_uploads_in_private_and_not_for_long(store):
    one, other = client_of(store), client_of(store)
    key = one.post("/api/uploads", data=form(data.coffee())).json["key"]
    assert other.get(f"/api/search?q={key}").json[0]["id"] == "cup"
    [kept] = store.index_file.parent.glob("scratch/*/*")
    assert other.get("/api/search?q=photo-/../" + kept.name).status_code == 404
    os.utime(kept, (time.time() - KEPT_SECONDS - 9,) * 2)
    key = one.post("/api/uploads", data=form(data.cat())).json["key"]
    assert not kept.exists()
    if os.name == "posix":
        kept.parent.chmod(0o777)
        assert one.post("/api/uploads", data=form(data.cat())).status_code == 409
        assert one.get(f"/api/pictures/{key}").status_code == 404


def test_past_the_queue_a_search_is_refused_while_the_others_wait(store, monkeypatch):
    monkeypatch.setattr(workers, "MAX_WAITING", 2)
    served, statuses = Collection(store, n_threads=1), []
    app = app_of(served)

    def ask():
        reply = app.test_client().post("/api/search?token=secret", data=form(data.cat()))
        statuses.append((reply.status_code, reply.headers.get("Retry-After")))

    with closing(served), (gate := threading.Lock()):
        monkeypatch.setattr(
            served.index, "search", lambda *_, **__: wait_for(lambda: not gate.locked()) and Hits()
        )
        threads = [threading.Thread(target=ask) for _ in range(4)]
        [thread.start() for thread in threads]
        wait_for(lambda: statuses)
    [thread.join() for thread in threads]
    assert statuses == [(503, "2"), *[(200, None)] * 3]


def test_a_worker_process_answers_as_the_index_does_and_is_replaced_if_killed(store):
    others, pool = set(multiprocessing.active_children()), workers.WorkerPool(store, 0, 1)
    query = [jpeg(data.coffee()[50:])]
    assert pool.run("search", query) == store.search(query)
    with pytest.raises(ValueError, match="not an image"):
        pool.run("search", [b"notes"])
    [worker] = set(multiprocessing.active_children()) - others
    worker.kill()
    with pytest.raises(ServiceUnavailable):
        pool.run("search", query)
    assert pool.run("remove", ["cup"]) == 1


@pytest.mark.parametrize(
    ("arguments", "token", "message"),
    [
        (["."], "short", "16 characters"),
        (["."], "", "16 characters"),
        ([".", "--writable"], None, "never written"),
        ([".", "--host", ""], None, "needs an address"),
        ([".", "--url", "shop.example"], None, "must be like"),
        (["new.db"], None, "does not exist"),
        (["photos", "--writable"], None, "does not exist"),
        (["new.db", "--writable", "--index", "i.db"], None, "not a store"),
    ],
)
def test_the_command_refuses(arguments, token, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path / "scratch")
    monkeypatch.setattr("waitress.create_server", None)
    result = CliRunner().invoke(
        main, ["serve", *arguments, "--port", "0"], env={"SKTEXTON_TOKEN": token}
    )
    assert (result.exit_code > 0, message in result.stderr, os.listdir()) == (True, True, [])


def test_another_address_gets_a_qr_code_and_a_warning(store):
    with serving("serve", store.index_file, "--host", "0.0.0.0", SKTEXTON_TOKEN=TOKEN) as server:
        assert (server.token, "0.0.0.0" in server.base) == (TOKEN, False)
        assert "\N{FULL BLOCK}" * 25 in server.process.stdout.readline()
        port = server.base.rpartition(":")[2]
        with urllib.request.urlopen(
            server.link.replace(server.base, f"http://127.0.0.1:{port}")
        ) as page:
            assert str(Path(store.index_file).parent) not in page.read().decode()
    assert "not encrypted" in server.notes


def test_a_tag_comes_from_the_search_beside_it(folder):
    (table := folder / "stock.csv").write_text("file,kind\n0,brick\n1,grass\n2,gravel")
    (index := ImageIndex(folder, table=table)).update()
    client, (query, other) = client_of(index), index.select({"kind": "grass"})[:2]

    def guess(options):
        return client.get(f"/api/tag?q={query.key}&column=kind&{options}").json["guess"]

    assert guess("") == "grass"
    assert guess("where=kind=brick") == "brick"
    assert guess(f"per=kind&unlike={other.key}") != "grass"
    page = f"/search?q={query.key}&tag=kind&per=kind"
    assert "<b><bdi>grass" in client.get(page).text
    assert "<b><bdi>grass" not in client.get(f"{page}&unlike={other.key}").text
