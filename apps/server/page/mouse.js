// Capturing the mouse, and telling its motion from a browser's mistakes.

const LEAST_JUMP_PIXELS = 100;
/** No hand gains this many times its speed between two events, and loses it again by the third. */
const JUMP_RATIO = 8;
/** Events further apart are of two movements, or a busy page has merged those between them. */
const NEIGHBOUR_MS = 50;

/**
 * Resolves to whether the motion is raw, without acceleration. Some systems refuse that, and some
 * browsers never read the wish.
 */
export async function captureMouse(element) {
  let wasRead = false;
  try {
    await lock(element, { get unadjustedMovement() { return (wasRead = true); } });
    return wasRead;
  } catch {
    await lock(element);
    return false;
  }
}

async function lock(element, options) {
  const promise = element.requestPointerLock(options);
  // Older browsers answer only with an event.
  await (promise ??
    new Promise((resolve, reject) => {
      document.onpointerlockchange = resolve;
      document.onpointerlockerror = reject;
    }));
}

/**
 * Without raw motion, a browser moves the hidden pointer back from the window's edge, and at times
 * reports that as motion. So a sudden large move waits for the next event, and is dropped if that is
 * small again.
 */
export class JumpFilter {
  #pass;
  #previous = null;
  #suspect = null;
  #timer = null;

  /** `pass` gets each true `mousemove`, in order. */
  constructor(pass) {
    this.#pass = pass;
  }

  add(event) {
    if (sizeOf(event) === 0) return;
    if (this.#suspect && dwarfs(this.#suspect, event)) this.#suspect = null;
    this.flush();
    if (!this.#previous || !dwarfs(event, this.#previous)) return this.#accept(event);
    this.#suspect = event;
    this.#timer = setTimeout(() => this.flush(), NEIGHBOUR_MS);
  }

  /** Stops waiting. What nothing has spoken against is true. */
  flush() {
    clearTimeout(this.#timer);
    if (this.#suspect) this.#accept(this.#suspect);
    this.#suspect = null;
  }

  #accept(event) {
    this.#previous = event;
    this.#pass(event);
  }
}

function sizeOf({ movementX, movementY }) {
  return Math.hypot(movementX, movementY);
}

function dwarfs(event, neighbour) {
  return (
    Math.abs(event.timeStamp - neighbour.timeStamp) < NEIGHBOUR_MS &&
    sizeOf(event) >= Math.max(LEAST_JUMP_PIXELS, JUMP_RATIO * sizeOf(neighbour))
  );
}
