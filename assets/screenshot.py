#!/usr/bin/env python3
"""Regenerates the README's pictures from the real binary, running in tmux.

    assets/screenshot.py MODEL CAMERA -- PROGRAM...  write assets/*.png from a program that runs MODEL for a
                                                     minute, and from tests/programs/camera_app.cpp, built
    assets/screenshot.py SESSION OUT [--light]       draw what a tmux session shows now

Needs tmux, Pillow and the DejaVu fonts.
"""

import os
import re
import subprocess
import sys
import time
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont

ASSETS = Path(__file__).resolve().parent
CELL_WIDTH, CELL_HEIGHT, MARGIN = 9, 18, 10
# Background, foreground, and then red to cyan.
DARK = ["#16181d", "#d7dae0", "#ef6b73", "#8fc977", "#e5c07b", "#61afef", "#c98be0", "#56c2cf"]
LIGHT = ["#ffffff", "#1f2328", "#cd3131", "#107c10", "#949800", "#0451a5", "#bc05bc", "#0583a0"]
FONTS = [ImageFont.truetype(name, 15) for name in ("DejaVuSansMono.ttf", "DejaVuSansMono-Bold.ttf")]
BRAILLE_DOTS = [(0, 0), (0, 1), (0, 2), (1, 0), (1, 1), (1, 2), (0, 3), (1, 3)]
SGR_ON = {1: "bold", 2: "dim", 4: "underline", 7: "reverse"}
SGR_OFF = {22: ("bold", "dim"), 24: ("underline",), 27: ("reverse",), 39: ("colour",)}


def tmux(*arguments):
    return subprocess.run(["tmux", "-u", *arguments], check=True, capture_output=True, text=True).stdout


def apply_sgr(style, codes):
    codes = iter(int(code or 0) for code in codes.split(";"))
    for code in codes:
        if code == 0:
            style.clear()
        elif code in SGR_ON:
            style[SGR_ON[code]] = True
        elif code == 38:
            style["colour"] = (next(codes), next(codes))[1]
        elif 31 <= code <= 36:
            style["colour"] = code - 30
        for name in SGR_OFF.get(code, ()):
            style.pop(name, None)


def draw_cell(pen, x, y, glyph, style, palette):
    paper, ink = palette[0], palette[1 + style.get("colour", 0)]
    if style.get("dim"):
        ink = "#" + bytes((3 * a + 2 * b) // 5 for a, b in zip(bytes.fromhex(ink[1:]), bytes.fromhex(paper[1:]))).hex()
    if style.get("reverse"):
        paper, ink = ink, paper
    right, bottom = x + CELL_WIDTH - 1, y + CELL_HEIGHT - 1
    pen.rectangle((x, y, right, bottom), paper)
    # Terminals draw these themselves, so that they fill their cells exactly.
    if "\u2800" <= glyph <= "\u28ff":
        for bit, (column, row) in enumerate(BRAILLE_DOTS):
            if ord(glyph) >> bit & 1:
                pen.rectangle((x + 1 + 4.5 * column, y + 1 + 4.5 * row, x + 3 + 4.5 * column, y + 3 + 4.5 * row), ink)
    elif "▁" <= glyph <= "█":
        pen.rectangle((x, bottom - (ord(glyph) - ord("▁") + 1) * 2 + 1, right, bottom), ink)
    elif "▉" <= glyph <= "▏":
        pen.rectangle((x, y + 2, x + ord("▏") - ord(glyph), bottom), ink)
    else:
        pen.text((x, y), glyph, ink, FONTS[style.get("bold", False)])
    if style.get("underline"):
        pen.line((x, bottom - 1, right, bottom - 1), ink)


def draw(session, out, palette):
    width, height = map(int, tmux("display", "-p", "-t", session, "#{pane_width} #{pane_height}").split())
    picture = Image.new("RGB", (width * CELL_WIDTH + 2 * MARGIN, height * CELL_HEIGHT + 2 * MARGIN), palette[0])
    pen, style = ImageDraw.Draw(picture), {}
    for row, line in enumerate(tmux("capture-pane", "-epN", "-t", session).splitlines()):
        column = 0
        for codes, glyph in re.findall(r"\x1b\[([\d;]*)m|(.)", line):
            if glyph:
                draw_cell(pen, MARGIN + column * CELL_WIDTH, MARGIN + row * CELL_HEIGHT, glyph, style, palette)
                column += 1
            else:
                apply_sgr(style, codes)
    picture.save(out, optimize=True)


def shoot(arguments, wait, shots):
    """Runs gatorscope, and draws the screen after each list of keys."""
    session = f"screenshot-{os.getpid()}"
    binary = os.environ.get("GATORSCOPE", ASSETS.parent / "target/release/gatorscope")
    tmux("new", "-d", "-s", session, "-x", "120", "-y", "34", "-e", "LC_ALL=C.UTF-8", "-e", "GATORSCOPE_NO_CONFIG=1",
         str(binary), *arguments)
    try:
        time.sleep(wait)
        for name, keys in shots.items():
            for key in keys:
                tmux("send-keys", "-t", session, key)
                time.sleep(0.2)
            time.sleep(1.5)
            draw(session, ASSETS / f"{name}.png", DARK)
    finally:
        tmux("kill-session", "-t", session)


def regenerate(model, camera, program):
    live = ["-n", "armnn", "--timeline", "--select", "all", "--model", model, "--", *program]
    shoot(live, 15, {"console": ["1", *"jjjjjj"], "layers": ["3"], "charts": ["2"], "traffic": ["4", "f", *"kkk", "Tab", *"jjjj"]})
    problems = "--frames 600 --resize-ms 10 --leak-kb 512 --stall-ms 60 --pool-ms 4".split()
    shoot(["-n", "armnn", "--timeline", "--stacks", "--", camera, *problems], 4, {"functions": ["6", "F"]})


if __name__ == "__main__":
    if sys.argv[3:4] == ["--"]:
        regenerate(sys.argv[1], sys.argv[2], sys.argv[4:])
    elif len(sys.argv) > 2:
        draw(sys.argv[1], sys.argv[2], LIGHT if "--light" in sys.argv else DARK)
    else:
        sys.exit(__doc__)
