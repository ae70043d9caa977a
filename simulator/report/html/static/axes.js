// What the timeline and the lag chart share: a sharp canvas, and the axis of time.

const FONT = getComputedStyle(document.body).fontFamily;
const AXIS_HEIGHT = 20;
const TIME_STEPS = [1, 2, 5, 10, 20, 50, 100, 200, 500].concat(
  [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800].map((seconds) => seconds * 1e3),
  [1, 2, 6, 12, 24, 48, 168, 720, 2160].map((hours) => hours * 3.6e6),
);

const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
const grouped = (number) => number.toLocaleString("en");

/** Such as 1:05.250, as in the terminal. */
function clock(ms, exact = true) {
  const [minutes, rest] = [Math.floor(ms / 6e4), Math.floor(ms % 6e4)];
  const pad = (number, width = 2) => String(number).padStart(width, "0");
  const head = minutes < 60 ? minutes : `${Math.floor(minutes / 60)}:${pad(minutes % 60)}`;
  return `${head}:${pad(Math.floor(rest / 1e3))}${exact ? `.${pad(rest % 1e3, 3)}` : ""}`;
}

class Plot {
  /** `view` is shared by a group's plots: the window on time and rows, and the member in focus. */
  constructor(canvas, view, top) {
    Object.assign(this, { canvas, view, top });
    this.pen = canvas.getContext("2d");
  }

  clear(height) {
    this.canvas.style.height = `${this.top + height + AXIS_HEIGHT}px`;
    const { clientWidth, clientHeight } = this.canvas;
    this.canvas.width = Math.round(clientWidth * devicePixelRatio);
    this.canvas.height = Math.round(clientHeight * devicePixelRatio);
    this.pen.scale(devicePixelRatio, devicePixelRatio);
    this.pen.textBaseline = "middle";
    this.pen.font = `12px ${FONT}`;
    this.left = Math.floor(Math.min(this.view.gutter, clientWidth / 3));
    this.right = clientWidth - 1;
    this.bottom = this.top + height;
    this.canvas.dataset.plot = [this.left, this.top, this.right, this.bottom].join(" ");
  }

  x(time) {
    const { start, end } = this.view;
    return this.left + ((time - start) / (end - start)) * (this.right - this.left);
  }

  time(x) {
    const { start, end } = this.view;
    return start + clamp((x - this.left) / (this.right - this.left), 0, 1) * (end - start);
  }

  fill(style, left, top, right, bottom) {
    this.pen.fillStyle = style;
    this.pen.fillRect(left, top, right - left, bottom - top);
  }

  /** Write text, cut short in the middle if it is wider than `room`, and so is its `short` form. */
  write(text, x, y, { align = "left", colour = THEME.faint, room = Infinity, short = text } = {}) {
    if (this.width(text) > room) text = short;
    let shown = text;
    for (let keep = Math.min(text.length >> 1, 30); keep && this.width(shown) > room; keep--) {
      shown = `${text.slice(0, keep)}…${text.slice(-keep)}`;
    }
    Object.assign(this.pen, { textAlign: align, fillStyle: colour });
    this.pen.fillText(shown, x, y);
  }

  width(text) {
    return this.pen.measureText(text).width;
  }

  /** Draw nothing outside the plot's sides. */
  clipped(top, draw) {
    this.pen.save();
    this.pen.beginPath();
    this.pen.rect(this.left, top, this.right - this.left, this.bottom - top);
    this.pen.clip();
    draw();
    this.pen.restore();
  }

  timeAxis() {
    const { start, end } = this.view;
    const wanted = (90 * (end - start)) / (this.right - this.left);
    const step = TIME_STEPS.find((size) => size >= wanted) ?? TIME_STEPS.at(-1);
    for (let time = Math.ceil(start / step) * step; time <= end; time += step) {
      const [x, text] = [Math.round(this.x(time)), clock(time, step < 1e3)];
      this.fill(THEME.faint, x, this.bottom, x + 1, this.bottom + 4);
      if (x + this.width(text) / 2 < this.right) {
        this.write(text, x, this.bottom + 13, { align: "center" });
      }
    }
  }
}
