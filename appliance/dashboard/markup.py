"""The little HTML that the pages need. Every value passes through `escape`."""

from collections.abc import Iterable, Sequence

from markupsafe import Markup

from appliance.service.lifecycle import State

STYLE = """<style>
.block-container { padding-top: 2.5rem; max-width: 1700px; }
.ll { width: 100%; border-collapse: collapse; font-size: .92rem; }
.ll th { text-align: left; font-weight: 600; color: #55606b; border-bottom: 2px solid #d9dee3; }
.ll th, .ll td { padding: .42rem .6rem; vertical-align: top; }
.ll td { border-bottom: 1px solid #e9ecef; }
.ll-worklist td { white-space: nowrap; max-width: 16rem; overflow: hidden; }
.ll-worklist td:nth-child(4) { white-space: normal; width: 26%; }
[data-testid="stMetricValue"] { font-size: 1.5rem; }
[data-testid="stImage"] img { max-height: 78vh; object-fit: contain; background: #fafafa; }
.ll small, .ll-quiet { color: #5f6b76; }
.ll small { display: block; font-size: .8rem; }
.ll a { font-weight: 600; color: #0f6e84; text-decoration: none; }
.ll-value { white-space: nowrap; font-weight: 600; }
.ll-state { padding: .1rem .55rem; border-radius: 1rem; background: #e9ecef; white-space: nowrap; }
.ll-analysed { background: #d9f0e8; } .ll-analysing { background: #dcecf8; }
.ll-held, .ll-waiting { background: #fdf0cd; } .ll-refused, .ll-failed { background: #fbe0d5; }
.ll-notice { padding: .7rem 1rem; border-left: 4px solid #e69f00; background: #fdf6e3; }
.ll-estimate { padding: .7rem 1rem; margin-bottom: .8rem; border: 2px dashed #8a7bb8; }
.ll-estimate p { margin: .25rem 0 0; font-size: .88rem; color: #4a4560; }
.ll-key { display: inline-block; margin-right: 1rem; font-size: .85rem; white-space: nowrap; }
.ll-key i { display: inline-block; width: .9em; height: .9em; margin: 0 .35em -.1em; }
</style>"""


def table(headings: Sequence[str], rows: Iterable[Sequence[object]], style: str = "") -> Markup:
    head = Markup().join(Markup("<th>{}</th>").format(heading) for heading in headings)
    body = Markup().join(
        Markup("<tr>{}</tr>").format(
            Markup().join(Markup("<td>{}</td>").format(cell) for cell in row)
        )
        for row in rows
    )
    return Markup(
        '<table class="ll {}"><thead><tr>{}</tr></thead><tbody>{}</tbody></table>'
    ).format(style, head, body)


def noted(text: object, note: object) -> Markup:
    return Markup("{}<small>{}</small>").format(text, note)


def badge(state: State) -> Markup:
    return Markup('<span class="ll-state ll-{0}">{0}</span>').format(state.value)


def notice(text: str) -> Markup:
    return Markup('<div class="ll-notice">{}</div>').format(text)
