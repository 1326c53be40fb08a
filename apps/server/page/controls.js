// The keyboard and mouse, as input messages.

/** Windows virtual-key codes, by a key's place: WASD lies under the same fingers in any layout. */
const NAMED_KEYS = {
  Backspace: 8, Tab: 9, Enter: 13, ShiftLeft: 16, ShiftRight: 16, ControlLeft: 17, ControlRight: 17,
  AltLeft: 18, AltRight: 18, Space: 32, PageUp: 33, PageDown: 34, End: 35, Home: 36,
  ArrowLeft: 37, ArrowUp: 38, ArrowRight: 39, ArrowDown: 40, Insert: 45, Delete: 46,
};
const MOUSE_BUTTONS = [1, 4, 2, 5, 6];
/** A mouse may report a thousand times a second, which is more than the server allows. */
const MOTION_INTERVAL_MS = 8;
const VELOCITY_PER_PIXEL = 0.004;

function codeOf(key) {
  return /^(Key|Digit).$/.test(key) ? key.charCodeAt(key.length - 1) : NAMED_KEYS[key];
}

export class Controls {
  speed = 1;
  buttonCount = 256;

  #send;
  #isActive = false;
  /** Codes by the key or mouse button that is down, since two keys may share one. */
  #held = new Map();
  #motion = { mouse_dx: 0, mouse_dy: 0, scroll_wheel: 0 };
  #timer = null;
  #movedAt = null;
  #id = 0;
  /** When the player made each input that has not been shown yet. */
  #unshown = [];

  constructor(send) {
    this.#send = send;
    const listen = (type, needsCapture, handle) => {
      const listener = (event) => {
        if (this.#isActive && (!needsCapture || document.pointerLockElement)) handle(event);
      };
      addEventListener(type, listener, { passive: false });
    };
    listen("keydown", false, (event) => event.metaKey || this.#press(event, event.code, codeOf(event.code)));
    listen("keyup", false, (event) => this.#release(event, event.code));
    listen("mousedown", true, (event) => this.#press(event, event.button, MOUSE_BUTTONS[event.button]));
    listen("mouseup", true, (event) => this.#release(event, event.button));
    listen("contextmenu", true, (event) => event.preventDefault());
    listen("mousemove", true, (event) => {
      this.#motion.mouse_dx += event.movementX * VELOCITY_PER_PIXEL * this.speed;
      this.#motion.mouse_dy += event.movementY * VELOCITY_PER_PIXEL * this.speed;
      this.#sendSoon(event);
    });
    listen("wheel", true, (event) => {
      event.preventDefault();
      this.#motion.scroll_wheel = -Math.sign(event.deltaY);
      this.#sendSoon(event);
    });
  }

  /** Turning it off lets go of every key, whose release the page might otherwise miss. */
  setActive(isActive) {
    if (this.#isActive && !isActive) {
      this.#held.clear();
      this.#flush(0);
    }
    this.#isActive = isActive;
    this.#unshown = [];
  }

  /** The milliseconds since the oldest input up to `id` that has not been asked about, or null. */
  takeDelay(id, now) {
    const [oldest] = this.#unshown;
    this.#unshown = this.#unshown.filter((input) => input.id > id);
    return oldest?.id <= id ? now - oldest.time : null;
  }

  #press(event, source, code) {
    if (code === undefined || code >= this.buttonCount) return;
    event.preventDefault();
    if (this.#held.has(source)) return;
    this.#held.set(source, code);
    this.#flush(event.timeStamp);
  }

  #release(event, source) {
    if (!this.#held.delete(source)) return;
    event.preventDefault();
    this.#flush(event.timeStamp);
  }

  #sendSoon(event) {
    this.#movedAt ??= event.timeStamp;
    this.#timer ??= setTimeout(() => this.#flush(event.timeStamp), MOTION_INTERVAL_MS);
  }

  #flush(time) {
    const id = ++this.#id;
    this.#send({ id, buttons: [...new Set(this.#held.values())], ...this.#motion });
    this.#unshown.push({ id, time: this.#movedAt ?? time });
    clearTimeout(this.#timer);
    this.#timer = this.#movedAt = null;
    this.#motion = { mouse_dx: 0, mouse_dy: 0, scroll_wheel: 0 };
  }
}
