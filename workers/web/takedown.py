"""The draft of a takedown notice under 17 U.S.C. 512(c)(3)(A). ndr never sends one."""

from collections import defaultdict
from datetime import UTC, datetime
from uuid import UUID

from pydantic import BaseModel, Field

from ndr_core.errors import NdrError
from workers.store import inbox, owners
from workers.store.schema.rights import AlertState
from workers.web.access import Call
from workers.web.rendering import TEMPLATES

# Hosts' forms take no more URLs than this.
MAX_ALERTS = 1000
REMINDER = (
    "Before you sign, consider for each use whether it is fair use, such as criticism, comment, news reporting, "
    "teaching or parody, or is otherwise allowed. Whoever knowingly misrepresents a use as infringing is liable for "
    "damages under 17 U.S.C. 512(f). This draft is not legal advice, and ndr sends it to nobody."
)


class Draft(BaseModel):
    site: str
    reminder: str
    text: str
    alerts: list[UUID] = Field(description="Those that it covers. Review them as `notice_sent` once you have sent it.")
    complete: bool = Field(description="False if the site has more infringing alerts than one notice holds.")


def draft(call: Call, site: str) -> Draft:
    """A notice that covers the site's alerts that are marked infringing."""
    owner, name = call.one_owner()
    if not site:
        raise NdrError("A notice is about a web site: these alerts are of local files.")
    chosen = inbox.Selection(owner=owner, site=site, states=[AlertState.INFRINGING])
    with call.engine.connect() as connection:
        page, contact = inbox.page(connection, chosen, MAX_ALERTS, oldest_first=True), owners.contact(connection, owner)
    if not page.items:
        raise NdrError(f"No alert on {site} is marked infringing: confirm some first.")
    by_work = defaultdict(list)
    for alert in page.items:
        by_work[alert.work_uuid].append(alert)
    text = TEMPLATES.get_template("takedown.txt").render(
        site=site, owner=name, contact=defaultdict(str, contact), works=by_work.values(), today=datetime.now(UTC).date()
    )
    return Draft(site=site, reminder=REMINDER, text=text, alerts=[a.id for a in page.items], complete=not page.next)
