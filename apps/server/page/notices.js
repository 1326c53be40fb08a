// Short messages above the buttons. They take text and elements, never markup: they quote files' names.

const LIFETIME_MS = 7000;

export function element(tag, text, properties = {}) {
  return Object.assign(document.createElement(tag), { textContent: text }, properties);
}

export class Notice {
  /** These give way to a newer one. */
  static #brief = new Set();

  #box = element("div", "", { className: "panel notice" });
  #content = element("div", "");

  constructor(...parts) {
    const close = element("button", "×", { ariaLabel: "Dismiss", onclick: () => this.remove() });
    this.#box.append(this.#content, close);
    for (const older of [...Notice.#brief]) older.remove();
    document.getElementById("notices").append(this.#box);
    this.say(...parts);
  }

  say(...parts) {
    this.#content.replaceChildren(...parts);
    return this;
  }

  asError() {
    this.#box.classList.add("error");
    return this.briefly(2);
  }

  briefly(times = 1) {
    Notice.#brief.add(this);
    setTimeout(() => this.remove(), times * LIFETIME_MS);
    return this;
  }

  remove() {
    Notice.#brief.delete(this);
    for (const link of this.#box.querySelectorAll("a")) setTimeout(URL.revokeObjectURL, LIFETIME_MS, link.href);
    this.#box.remove();
  }
}

/** Starts a download, and returns a link to it in case the browser blocks that. */
export function download(blob, name) {
  const link = element("a", name, { href: URL.createObjectURL(blob), download: name });
  link.click();
  return link;
}

/** As "quark-20250131-184502". */
export function nameForNow() {
  const local = new Date(Date.now() - 60_000 * new Date().getTimezoneOffset());
  return `quark-${local.toISOString().slice(0, 19).replace(/[-:]/g, "").replace("T", "-")}`;
}
