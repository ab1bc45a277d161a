"""From a URL to the files that it stands for."""

import re
from functools import partial
from typing import Any

from ogive._base.errors import ReadError
from ogive._base.threads import importing
from ogive._base.urls import DOUBTFUL_LOGIN, URL, shown
from ogive._input.reading.remote.urls import Info, Remote, reaching, retried

Found = tuple[list[Remote], str | None]  # the files, and the folder if one was named

_CHAIN = re.compile(r"(\w+)(?:://(.*?))?::(?![\w:]*\])(.*)")  # but [::1] is a host
_CACHES = "simplecache", "filecache", "blockcache", "cached"  # they change no bytes


def find_remote(url: str) -> tuple[list[Remote], bool]:
    """The files at a URL, in order, and whether it is a folder."""
    url = re.sub(r"^[\w+.-]+:", lambda scheme: scheme[0].lower(), url)
    if DOUBTFUL_LOGIN.search(url):
        problem = "an @ stands twice, so its host is in doubt"
        raise ReadError(problem, "write any @ but the login's last as %40", file=shown(url))
    try:
        with importing:
            import fsspec

            from ogive._input.reading.remote import web
    except ImportError:
        raise ReadError("URLs need an extra: pip install 'ogive[urls]'", file=shown(url)) from None
    with reaching(shown(url)):  # apart, as its errors tell what to install, and hold no secret
        fsspec.get_filesystem_class(re.split("://|::", url)[0] if URL.match(url) else "file")
    with reaching(url):
        if url.startswith(("http://", "https://")):
            files, folder = web.find(url)
        elif not (chain := "::" in shown(url) and _CHAIN.match(url)):
            system, path = fsspec.url_to_fs(url, use_listings_cache=False, skip_instance_cache=True)
            scheme, _, rest = shown(url if "://" in url else f"file://{path}").partition("://")
            has_host = rest.strip("/") == shown(f"://{path.strip('/')}")[3:]
            start = f"{scheme}://" + ("" if has_host else rest.partition("/")[0] + "/")
            files, folder = _find(url, system, path, start)
        elif chain[1] in _CACHES:
            return find_remote(chain[3])
        else:
            archives, is_folder = find_remote(chain[3])
            if is_folder or len(archives) != 1:
                raise ReadError("the end of a chain must be one archive", file=shown(url))
            file: Any = archives[0].open()
            file.original = archives[0].name  # from which fsspec tells how a tar is packed
            system = fsspec.filesystem(chain[1], fo=file, skip_instance_cache=True)
            files, folder = _find(url, system, (chain[2] or "").lstrip("/"), f"{archives[0]}/")
            for member in files:
                member.lock = files[0].lock
    for each in files:
        each.root = folder
    return sorted(files, key=lambda each: each.parts), folder is not None


def _find(url: str, system: Any, path: str, start: str) -> Found:
    """`start` is what the file system drops from its paths: the scheme, and a host or archive."""

    def named(path: str) -> str:
        name = start + path.lstrip("/")
        return name if url == shown(url) else shown(name)

    # By default a walk passes over a folder that fails to list, and no option reaches subfolders.
    for walk in {"walk", "_walk"}.intersection(dir(system)):
        setattr(system, walk, partial(getattr(system, walk), on_error="raise"))
    folder = None
    found: dict[str, Info]
    if "*" in path:
        found = retried(lambda: system.glob(path, detail=True))
    elif path and (info := retried(lambda: system.info(path)))["type"] != "directory":
        found = {path: info}
    else:
        found = retried(lambda: system.find(path, detail=True))
        folder = named(path.rstrip("/") + "/")
    files = [each for each, info in found.items() if info["type"] != "directory"]
    return [Remote(url, system, each, named(each), found[each]) for each in files], folder
