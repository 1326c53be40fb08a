// Which keys and mouse buttons are down. Systems and browsers lose releases, so each event, and the
// lack of one, is taken as evidence about all of them.

/** Windows virtual-key codes, by a key's place: WASD lies under the same fingers in any layout. */
const NAMED_KEYS = {
  Backspace: 8, Tab: 9, Enter: 13, ShiftLeft: 16, ShiftRight: 16, ControlLeft: 17, ControlRight: 17,
  AltLeft: 18, AltRight: 18, Space: 32, PageUp: 33, PageDown: 34, End: 35, Home: 36,
  ArrowLeft: 37, ArrowUp: 38, ArrowRight: 39, ArrowDown: 40, Insert: 45, Delete: 46,
};
/** By an event's `button`: the code, and the bit in any mouse event's `buttons`. */
const MOUSE_BUTTONS = [
  { code: 1, bit: 1 }, { code: 4, bit: 4 }, { code: 2, bit: 2 }, { code: 5, bit: 8 }, { code: 6, bit: 16 },
];
const MODIFIER_FLAGS = new Map([["Shift", "shiftKey"], ["Control", "ctrlKey"], ["Alt", "altKey"]]);
/** A key that misses three of its repeats, and this much more, has come up. */
const REPEAT_SLACK_MS = 500;

function codeOf(key) {
  return /^(Key|Digit).$/.test(key) ? key.charCodeAt(key.length - 1) : NAMED_KEYS[key];
}

export class Buttons {
  /** Codes lie below this. */
  count = 256;

  #onChange;
  /** By the key or mouse button that is down, since two keys may share a code. */
  #held = new Map();
  #lastKeyTime = 0;
  #repeatTimer = null;

  /** `onChange` gets the time of each change. */
  constructor(onChange) {
    this.#onChange = onChange;
  }

  get codes() {
    return [...new Set([...this.#held.values()].map(({ code }) => code))];
  }

  /** For every key event. */
  noteKey(event) {
    const isDown = event.type === "keydown";
    const flag = MODIFIER_FLAGS.get(event.key);
    const sinceLast = event.timeStamp - this.#lastKeyTime;
    this.#lastKeyTime = event.timeStamp;
    clearTimeout(this.#repeatTimer); // Another key may end the repeats of one that is still down.

    if (!isDown && this.#held.has(event.code)) event.preventDefault();
    this.#release(event.timeStamp, (held, source) => (source === event.code ? !isDown : contradicts(event, held)));
    if (!isDown || event.metaKey) return;
    this.#press(event, event.code, { code: codeOf(event.code), flag });
    if (event.repeat && !flag) {
      const release = () => this.#release(performance.now(), (_, source) => source === event.code);
      this.#repeatTimer = setTimeout(release, REPEAT_SLACK_MS + 3 * sinceLast);
    }
  }

  /** For every mouse event but the wheel's. */
  noteMouse(event) {
    const ended = event.type === "mouseup" ? event.button : null;
    if (this.#held.has(ended)) event.preventDefault();
    this.#release(event.timeStamp, (held, source) => source === ended || contradicts(event, held));
    if (event.type === "mousedown") this.#press(event, event.button, MOUSE_BUTTONS[event.button]);
  }

  releaseAll() {
    this.#release(performance.now(), () => true);
  }

  #press(event, source, held) {
    if (!(held?.code < this.count)) return;
    event.preventDefault();
    if (this.#held.has(source)) return;
    this.#held.set(source, held);
    this.#onChange(event.timeStamp);
  }

  #release(time, isUp) {
    const before = this.#held.size;
    for (const [source, held] of this.#held) if (isUp(held, source)) this.#held.delete(source);
    if (this.#held.size < before) this.#onChange(time);
  }
}

/** Whether the event shows that a held key or button is up, or may come up unseen. */
function contradicts(event, { bit, flag }) {
  if (bit) return event instanceof MouseEvent && (event.buttons & bit) === 0;
  if (flag) return !event[flag];
  return event.metaKey || event.key === "Meta"; // macOS tells of no release under Command.
}
