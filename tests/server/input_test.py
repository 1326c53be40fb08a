"""What the page makes of keys and the mouse, when browsers and systems lose or invent events."""

import pytest

NOTE_INPUTS = """
  window.inputs = [];
  const send = WebSocket.prototype.send;
  WebSocket.prototype.send = function (data) {
    if (JSON.parse(data).type === "input") inputs.push(JSON.parse(data));
    send.call(this, data);
  };
  window.key = (type, code, more) => dispatchEvent(new KeyboardEvent(type, { code, ...more }));
  window.mouse = (type, more) => dispatchEvent(new MouseEvent(type, more));
"""


def playing(visit, server, script=""):
    tab = visit(server.address, NOTE_INPUTS + script)
    tab.reach("paused")
    tab.play()
    return tab


def test_100_pixels_are_150_units_unless_the_model_says_otherwise(start, server, visit):
    for served, units in [(server, 150), (start("--max-worlds", "1"), 0.4)]:
        tab = playing(visit, served)
        tab.page.mouse.move(580, 110)
        while not any("mouse_dx" in action for action in tab.actions()):
            tab.wait_for_steps(1)
        assert sum(action.get("mouse_dx", 0) for action in tab.actions()) == pytest.approx(units)
        tab.page.close()


def test_no_key_or_button_outlives_a_lost_release(server, visit):
    page = playing(visit, server).page
    w, shift = "key('keydown', 'KeyW');", "{key: 'Shift', shiftKey: true}"
    left = "mouse('mousedown', {button: 0, buttons: 1});"

    def held_after(code):
        return page.evaluate(f"() => {{ {code}; return inputs.at(-1).buttons }}")

    for press, sign in [
        (w, "key('keydown', 'MetaLeft', {key: 'Meta', metaKey: true})"),
        (w, "key('keyup', 'MetaLeft', {key: 'Meta'})"),
        (w, "mouse('mousemove', {metaKey: true})"),
        (w + left, "dispatchEvent(new Event('beforeunload'))"),
        (w + left, "dispatchEvent(new Event('fullscreenchange'))"),
        (f"key('keydown', 'ShiftLeft', {shift})", "key('keyup', 'ShiftRight', {key: 'Shift'})"),
        ("key('keydown', 'AltLeft', {key: 'Alt', altKey: true})", "mouse('mousemove')"),
        (left, "mouse('mousemove')"),
        (left, "mouse('mouseup', {button: 2})"),
    ]:
        assert held_after(press) != []
        assert held_after(sign) == [], sign

    # A key whose repeats stop has come up, unless another key stopped them.
    repeating = w + "key('keydown', 'KeyW', {repeat: true});"
    assert held_after(repeating) == [87]
    page.wait_for_timeout(800)
    assert held_after("") == []
    held_after(f"{repeating} key('keydown', 'ShiftLeft', {shift})")
    held_after("mouse('mousedown', {button: 0, buttons: 1, shiftKey: true})")
    page.wait_for_timeout(800)
    assert held_after("mouse('mousemove', {buttons: 1, shiftKey: true})") == [87, 16, 1]
    assert held_after("dispatchEvent(new Event('blur'))") == []


def test_false_jumps_are_dropped_and_flicks_are_not(server, visit):
    page = playing(visit, server).page
    for moves, pixels in [
        ([3, 2, 4, -640, 3, 2], 14),
        ([3, 500, 4, 3, 500, 2], 12),
        ([3, 2, 300, 900, 400, 60, 5], 1670),
        ([700, 3], 703),
        ([2, 640], 642),
    ]:
        turn = page.evaluate(
            """async moves => {
              inputs.length = 0;
              const events = moves.map(movementX => new MouseEvent("mousemove", { movementX }));
              events.forEach(event => dispatchEvent(event));
              for (const ms of [100, 20]) await new Promise(resume => setTimeout(resume, ms));
              return inputs.reduce((sum, input) => sum + input.mouse_dx, 0);
            }""",
            moves,
        )
        assert turn == 1.5 * pixels, moves


@pytest.mark.parametrize(
    ("answer", "asked"),
    [
        ("lock.call(this)", [True]),
        (
            "raw ? Promise.reject(new DOMException('', 'NotSupportedError')) : lock.call(this)",
            [True, False],
        ),
        ("void lock.call(this)", [True]),
    ],
    ids=["granted", "refused", "no promise"],
)
def test_it_asks_for_raw_motion_and_does_without(server, visit, answer, asked):
    browser = f"""
      const lock = Element.prototype.requestPointerLock;
      window.asked = [];
      Element.prototype.requestPointerLock = function (options) {{
        const raw = Boolean(options?.unadjustedMovement);
        asked.push(raw);
        return {answer};
      }};"""
    page = playing(visit, server, browser).page
    assert page.evaluate("asked") == asked
    flick = """async () => {
      inputs.length = 0;
      const events = [5, 120, 5].map(movementX => new MouseEvent("mousemove", { movementX }));
      events.forEach(event => dispatchEvent(event));
      for (const ms of [100, 20]) await new Promise(resume => setTimeout(resume, ms));
      return inputs.reduce((sum, input) => sum + input.mouse_dx, 0);
    }"""
    assert page.evaluate(flick) == 1.5 * (130 if asked == [True] else 10)
    assert page.locator(".notice").count() == 0
