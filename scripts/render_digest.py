"""Renders a message's blocks at phone width with Chromium, approximating Slack's client.

slack-triage demo --blocks | python3 scripts/render_digest.py docs/digest.png
"""

import html
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

WIDTH = 390
STYLE = f"""
body {{ width: {WIDTH}px; margin: 0; color: #1d1c1d; background: #fff;
       font: 15px/1.45 Lato, sans-serif, "Noto Color Emoji"; }}
header {{ padding: 10px 16px; border-bottom: 1px solid #ddd; font-weight: 700; }}
main {{ padding: 4px 16px 8px; }}
main > div {{ margin: 8px 0; white-space: pre-wrap; overflow-wrap: anywhere; }}
.context {{ color: #616061; font-size: 13px; }}
a {{ color: #1264a3; }}
blockquote {{ margin: 2px 0; padding-left: 10px; border-left: 4px solid #ddd; }}
main > .actions {{ display: flex; flex-wrap: wrap; gap: 8px; margin: 4px 0 10px; }}
.actions span {{ padding: 0 10px; border: 1px solid #bbb; border-radius: 4px;
                font: 700 13px/26px Lato, sans-serif; }}
.actions .menu {{ font-weight: 400; }}
.menu::after {{ content: "▾"; margin-left: 24px; }}
hr {{ border: 0; border-top: 1px solid #ddd; }}
"""


def convert_markup(text: str) -> str:
    """Slack's text has &, < and > escaped already, as HTML needs them."""
    text = re.sub(r"<(?:@|!subteam\^)(\w+)>", r"<a>@\1</a>", text)
    text = re.sub(r"<[^|>]*\|([^>]*)>", r"<a>\1</a>", text)
    text = re.sub(r"\*([^*\n]+)\*", r"<b>\1</b>", text)
    return re.sub(r"(?m)^> (.*)\n?", r"<blockquote>\1</blockquote>", text)


def render_control(element: dict[str, Any]) -> str:
    match element["type"]:
        case "button":
            return f"<span>{html.escape(element['text']['text'])}</span>"
        case "static_select":
            selected = element.get("initial_option")
            label = selected["text"] if selected else element["placeholder"]
            return f"<span class=menu>{html.escape(label['text'])}</span>"
        case other:
            sys.exit(f"Cannot render an element of type {other}.")


def render_block(block: dict[str, Any]) -> str:
    match block["type"]:
        case "section":
            return f"<div>{convert_markup(block['text']['text'])}</div>"
        case "context":
            return f"<div class=context>{convert_markup(block['elements'][0]['text'])}</div>"
        case "actions":
            return f"<div class=actions>{''.join(map(render_control, block['elements']))}</div>"
        case "divider":
            return "<hr>"
        case other:
            sys.exit(f"Cannot render a block of type {other}.")


def run_chromium(page: Path, *flags: str) -> str:
    # Chromium's sandbox does not start as root.
    as_root = ["--no-sandbox"] if os.geteuid() == 0 else []
    command = [
        "chromium",
        "--headless",
        "--hide-scrollbars",
        "--disable-background-networking",
        f"--user-data-dir={page.parent / 'profile'}",
        *as_root,
        *flags,
        page.as_uri(),
    ]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    blocks = "".join(map(render_block, json.load(sys.stdin)))
    with tempfile.TemporaryDirectory() as directory:
        page = Path(directory, "digest.html")
        page.write_text(
            f"<!doctype html><meta charset=utf-8><style>{STYLE}</style>"
            f"<header># triage</header><main>{blocks}</main>"
            "<script>document.title = document.body.offsetHeight</script>",
            encoding="utf-8",
        )
        height = re.findall(r"<title>(\d+)", run_chromium(page, "--dump-dom"))[0]
        size = f"--window-size={WIDTH},{height}"
        screenshot_flag = f"--screenshot={Path(sys.argv[1]).resolve()}"
        run_chromium(page, size, "--force-device-scale-factor=2", screenshot_flag)


if __name__ == "__main__":
    main()
