"""Files and listings on a web server."""

import gzip
import html
import io
import math
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import suppress
from typing import IO, BinaryIO
from urllib.parse import quote, unquote, urljoin, urlsplit

import aiohttp
import fsspec.asyn
import yarl
from fsspec.utils import glob_translate

from ogive._base.caching import cached_property
from ogive._base.errors import ReadError
from ogive._base.notes import note
from ogive._base.urls import shown
from ogive._input.reading.remote.urls import Info, Remote, TransferError, reaching, retried

IDLE_SECONDS = 60
GZIP = b"\x1f\x8b"
_LINK = re.compile(r"""<a\s(?:[^<>]*?\s)?href\s*=\s*(["'])?(.*?)(?(1)\1|[\s>])""", re.IGNORECASE)
_SESSION = {"requote_redirect_url": False, "auto_decompress": False}


def request(url: str, body: IO[bytes] | None = None, span: str = "", method: str = "GET") -> Info:
    """The reply's headers. Its bytes, as they were sent, go to `body` if that is given."""
    given = fsspec.config.conf.get("http", {}).get("client_kwargs", {})
    system = fsspec.filesystem("http", client_kwargs=given | _SESSION)
    # Otherwise some servers unpack a .gz file on the way.
    headers = {"Accept-Encoding": "gzip" if shown(url).lower().endswith(".gz") else "identity"}
    headers |= system.kwargs.get("headers", {}) | ({"Range": f"bytes={span}"} if span else {})
    spelled = re.sub("[^!-~]+|%(?![0-9A-Fa-f]{2})", lambda text: quote(text[0]), url)
    target = yarl.URL(spelled, encoded=True)
    timeout = aiohttp.ClientTimeout(sock_connect=IDLE_SECONDS, sock_read=IDLE_SECONDS)

    async def send() -> Info:
        session = await system.set_session()
        try:
            async with session.request(method, target, headers=headers, timeout=timeout) as reply:
                reply.raise_for_status()
                if body is not None:
                    body.truncate(body.seek(0))
                    async for chunk in reply.content.iter_any():
                        body.write(chunk)
        except TimeoutError:
            raise TransferError(f"the server sent nothing for {IDLE_SECONDS} seconds") from None
        except aiohttp.ClientPayloadError:
            raise TransferError("the download was cut short") from None
        except aiohttp.ClientConnectionError as error:
            raise TransferError(error) from None
        info: Info = {key: reply.headers.get(key) for key in ("ETag", "Last-Modified")}
        part = re.fullmatch(r"bytes (\d+)-\d+/(\d+)", reply.headers.get("Content-Range", ""))
        return info | {
            "url": str(reply.url),
            "is_page": reply.content_type == "text/html",
            "encoding": reply.headers.get("Content-Encoding", "").lower().replace("identity", ""),
            "is_whole": reply.status != 206,
            "start": part and int(part[1]),
            "size": int(part[2]) if part else reply.content_length,
        }

    return dict(retried(lambda: fsspec.asyn.sync(system.loop, send)))


def headers_of(url: str) -> Info:
    with suppress(aiohttp.ClientResponseError):  # a signature may allow nothing but GET
        return request(url, method="HEAD")
    return request(url)


class WebFile(Remote):
    def __init__(self, url: str, info: Info | None = None) -> None:
        super().__init__(url, None, url, unquote(shown(url)), info or {})

    @cached_property
    def info(self) -> Info:
        """It is copied whole, unless the server can send parts and tell if they belong together."""
        with reaching(self.url, self):
            head = self._listed or headers_of(self.url)
            if head["size"] and (head["ETag"] or head["Last-Modified"]):
                probe = request(self.url, span="0-0")
                if probe["start"] == 0 and not probe["is_whole"] and not probe["encoding"]:
                    return head
            with self._new_copy() as copy:
                reply = request(self.url, copy)
                self._decode(copy, reply["encoding"])
                size = copy.seek(0, os.SEEK_END)
        if size > 1 << 24:
            note(f"{self}: it cannot be read in parts, so it is copied to the temporary folder")
        return reply | {"size": size}

    def _open_in_parts(self) -> BinaryIO:
        return self._checked(self._fetch)

    def _fetch(self, start: int, size: int) -> tuple[bytes, Info]:
        reply = request(self.url, body := io.BytesIO(), f"{start}-{start + size - 1}")
        if (reply["start"] or 0) != start or reply["encoding"]:
            raise ReadError("the server sent other bytes than were asked for", file=self)
        has_version = reply["ETag"] or reply["Last-Modified"]
        return body.getvalue()[:size], reply if has_version else headers_of(self.url)

    def _decode(self, copy: IO[bytes], encoding: str) -> None:
        """Undo a Content-Encoding, unless it is only the packing that the name tells of."""
        if encoding not in ("", "gzip", "x-gzip"):
            raise ReadError(f"the server sent it in the encoding {encoding!r}", file=self)
        copy.seek(0)
        with gzip.open(copy) as decoded, tempfile.TemporaryFile() as plain:
            if encoding and (not self.name.lower().endswith(".gz") or decoded.peek(2)[:2] == GZIP):
                shutil.copyfileobj(decoded, plain)
                copy.truncate(copy.seek(plain.seek(0)))
                shutil.copyfileobj(plain, copy)


def find(url: str) -> tuple[list[Remote], str | None]:
    """The files at a URL, and the folder if it is one."""
    parts = urlsplit(url)
    if "*" in parts.path:
        above = parts.path[: parts.path.rindex("/", 0, parts.path.index("*")) + 1]
        depth = math.inf if "**" in parts.path else parts.path.count("/", len(above)) + 1
        pattern = re.compile(glob_translate(unquote(parts.path)))
        files = _walk(parts._replace(path=above).geturl(), depth)
        return [each for each in files if pattern.match(unquote(urlsplit(each.url).path))], None
    if isinstance(found := _file_or_folder(url), WebFile):
        return [found], None
    return [*_walk(found, math.inf)], str(WebFile(found))


def _walk(folder: str, depth: float) -> Iterator[WebFile]:
    """The files under a page of links. They get its login, and its query if they have none."""
    with reaching(folder):
        reply = request(folder, page := io.BytesIO())
        text = gzip.decompress(page.getvalue()) if reply["encoding"] else page.getvalue()
    links = [html.unescape(each[1].strip()) for each in _LINK.findall(text.decode(errors="ignore"))]
    given, base = urlsplit(folder), urlsplit(reply["url"])
    below: dict[str, str] = {}
    for link in (urlsplit(urljoin(reply["url"], each)) for each in links):
        *above, rest = link.path.split("/", base.path.count("/"))
        is_inside = unquote("/".join([*above, ""])) == unquote(base.path)
        if link.hostname == base.hostname and is_inside and rest and "../" not in unquote(rest):
            inner = given._replace(path=given.path + rest, query=link.query or given.query)
            below.setdefault(unquote(rest).rstrip("/"), inner._replace(fragment="").geturl())
    for url in below.values():
        if isinstance(found := _file_or_folder(url, is_listed=True), WebFile):
            yield found
        elif depth > 1:
            yield from _walk(found, depth - 1)


def _file_or_folder(url: str, is_listed: bool = False) -> WebFile | str:
    """A folder's URL is given back with a slash at the end of its path."""
    path = (parts := urlsplit(url)).path
    if path.endswith("/"):
        return url
    if re.search(r"\.[A-Za-z]\w*$", path):
        return WebFile(url)
    with reaching(url):
        head = headers_of(url)
    if head["is_page"] and urlsplit(head["url"]).path.endswith("/"):
        return parts._replace(path=path + "/").geturl()
    if head["is_page"] and not is_listed:
        raise ReadError("it is a web page, not a table", file=shown(url))
    return WebFile(url, head)
