"""URLs without their secrets, for messages and for whatever is saved."""

import re

URL = re.compile(".*://")
_USER = r"[^/?#:\[]*:(?!\d+[/?#]|:)"  # a colon that begins a password, and not a port
_LOGIN = re.compile(rf"(?<=://)({_USER}.*@|[^/?#]*@)")  # a password may hold a /
# In `me:a@b/c@d/e`, the host may be b or d, so any part may be secret.
DOUBTFUL_LOGIN = re.compile(rf"(?<=://){_USER}.*@.*[/?#].*@.*", re.DOTALL)
_QUERY = re.compile(r"\?.*?(?=::\w+://|$)", re.DOTALL)
# Outside the web a # may stand in a name, and then a slash or a suffix follows it.
_FRAGMENT = re.compile(r"#(?![^=:]*(/|\.\w{1,7}(::|$))).*?(?=::\w+://|$)", re.DOTALL)
_WEB_FRAGMENT = re.compile(r"(https?://[^#]*)#.*", re.DOTALL | re.IGNORECASE)


def shown(url: str) -> str:
    """Without the login, the query and the fragment of any link in its chain."""
    url = _QUERY.sub("", _LOGIN.sub("", DOUBTFUL_LOGIN.sub("...", url)))
    return _FRAGMENT.sub("", _WEB_FRAGMENT.sub(r"\1", url))
