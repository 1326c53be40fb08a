// Frames come four at a time. This spreads them over the time until the next four.

export class Screen {
  #context;
  #onShown;
  #decoding = Promise.resolve();
  #queue = [];
  #framesPerStep = 4;
  #shortestInterval = 1000 / 60;
  /** Between frames. It grows if the server is slower than real time. */
  #interval = 1000 / 60;
  #lastStep = null;
  #lastDue = 0;
  #isAnimating = false;

  /** `onShown(step, now)` is told of each frame, with the message of the step that it begins. */
  constructor(canvas, onShown) {
    this.#context = canvas.getContext("2d", { alpha: false });
    this.#onShown = onShown;
  }

  configure({ width, height, fps, frames_per_step }) {
    Object.assign(this.#context.canvas, { width, height });
    this.#framesPerStep = frames_per_step;
    this.#interval = this.#shortestInterval = 1000 / fps;
  }

  /** The time since the last step says nothing about the pace. */
  notePause() {
    this.#lastStep = null;
  }

  /** Resolves once the frame is decoded. */
  add({ data, index }, step) {
    if (index === 0) this.#measurePace(step);
    return this.#decode(data, (bitmap) => {
      const now = performance.now();
      const latest = now + (index + 1) * this.#interval;
      this.#lastDue = Math.min(Math.max(this.#lastDue + this.#interval, now), latest);
      this.#queue.push({ bitmap, due: this.#lastDue, step: index === 0 ? step : null });
      this.#animate();
    });
  }

  /** Replaces whatever is waiting. */
  showStill(data) {
    this.#decode(data, (bitmap) => {
      for (const frame of this.#queue.splice(0)) frame.bitmap.close();
      this.#draw(bitmap);
    });
  }

  #decode(jpeg, use) {
    const bitmap = createImageBitmap(jpeg);
    this.#decoding = this.#decoding.then(() => bitmap).then(use).catch(console.error);
    return this.#decoding;
  }

  #measurePace({ step }) {
    const now = performance.now();
    if (this.#lastStep) {
      const frames = (step - this.#lastStep.step) * this.#framesPerStep;
      const measured = Math.min((now - this.#lastStep.time) / frames, 4 * this.#interval);
      this.#interval = Math.max(this.#interval + 0.2 * (measured - this.#interval), this.#shortestInterval);
    }
    this.#lastStep = { step, time: now };
  }

  #animate() {
    if (this.#isAnimating || this.#queue.length === 0) return;
    this.#isAnimating = true;
    requestAnimationFrame(() => {
      this.#isAnimating = false;
      this.#showNext(performance.now());
      this.#animate();
    });
  }

  #showNext(now) {
    const queue = this.#queue;
    // Skipping only when well behind rides out the display's jitter.
    while (queue.length > 1 && queue[1].due + this.#interval < now) {
      const skipped = queue.shift();
      queue[0].step ??= skipped.step;
      skipped.bitmap.close();
    }
    if (queue.length === 0 || queue[0].due > now) return;
    const { bitmap, step } = queue.shift();
    this.#draw(bitmap);
    this.#onShown(step, now);
  }

  #draw(bitmap) {
    this.#context.drawImage(bitmap, 0, 0);
    bitmap.close();
  }
}
