// The keyboard and mouse, as input messages.

import { Buttons } from "./buttons.js";
import { JumpFilter } from "./mouse.js";

/** A mouse may report a thousand times a second, which is more than the server allows. */
const MOTION_INTERVAL_MS = 8;
/** With these the system may take the keyboard for a while, and the page keeps its focus. */
const INTERRUPTIONS = ["beforeunload", "beforeprint", "fullscreenchange", "dragstart", "drop"];

export class Controls {
  speed = 1;
  hasRawMotion = false;

  #send;
  #isActive = false;
  #mouseScale = 0;
  #buttons = new Buttons((time) => this.#flush(time));
  #jumps = new JumpFilter((event) => this.#move(event));
  #motion = { mouse_dx: 0, mouse_dy: 0, scroll_wheel: 0 };
  #timer = null;
  #movedAt = null;
  #id = 0;
  /** When the player made each input that has not been shown yet. */
  #unshown = [];

  constructor(send) {
    this.#send = send;
    const listen = (types, needsCapture, handle) => {
      const listener = (event) => {
        if (this.#isActive && (!needsCapture || document.pointerLockElement)) handle(event);
      };
      for (const type of types) addEventListener(type, listener, { passive: false });
    };
    listen(["keydown", "keyup"], false, (event) => this.#buttons.noteKey(event));
    listen(["mousedown"], true, (event) => this.#buttons.noteMouse(event));
    listen(["mouseup", "mousemove"], false, (event) => this.#buttons.noteMouse(event));
    listen(INTERRUPTIONS, false, () => this.#buttons.releaseAll());
    listen(["contextmenu"], false, (event) => event.preventDefault()); // A menu would, too.
    listen(["mousemove"], true, (event) => (this.hasRawMotion ? this.#move(event) : this.#jumps.add(event)));
    listen(["wheel"], true, (event) => {
      event.preventDefault();
      this.#motion.scroll_wheel = -Math.sign(event.deltaY);
      this.#sendSoon(event);
    });
  }

  /** `offer` is the server's "ready" message. */
  configure(offer) {
    this.#buttons.count = offer.button_count;
    this.#mouseScale = offer.mouse_scale;
  }

  /** Turning it off lets go of every key, whose release the page might otherwise miss. */
  setActive(isActive) {
    if (this.#isActive && !isActive) {
      this.#jumps.flush();
      this.#buttons.releaseAll();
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

  #move(event) {
    this.#motion.mouse_dx += event.movementX * this.#mouseScale * this.speed;
    this.#motion.mouse_dy += event.movementY * this.#mouseScale * this.speed;
    this.#sendSoon(event);
  }

  #sendSoon(event) {
    this.#movedAt ??= event.timeStamp;
    this.#timer ??= setTimeout(() => this.#flush(event.timeStamp), MOTION_INTERVAL_MS);
  }

  #flush(time) {
    const id = ++this.#id;
    this.#send({ id, buttons: this.#buttons.codes, ...this.#motion });
    this.#unshown.push({ id, time: this.#movedAt ?? time });
    clearTimeout(this.#timer);
    this.#timer = this.#movedAt = null;
    this.#motion = { mouse_dx: 0, mouse_dy: 0, scroll_wheel: 0 };
  }
}
