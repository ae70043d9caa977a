// Ties each group's plots to the pointer, the keyboard and the controls.

const LEAST_DRAG = 6;
const DRIFT = 24;
const CROWDED_ROWS = 120;
const ROWS_AROUND_A_FIND = 12;
const STEPS_ACROSS = 50;
const ROUNDING = 1e-6;

const halfAWindow = (button) => button.dataset.pan.split(" ").map((direction) => direction / 2);

class GroupView {
  constructor(root, data) {
    this.root = root;
    this.charts = data.map((each) => new Chart(each));
    this.whole = { start: 0, end: this.charts[0].end, upper: 0, lower: 1 };
    this.view = { ...this.whole, member: null };
    this.earlier = [];
    const tallest = this.charts.length > 1 ? 240 : 480;
    this.plots = [...root.querySelectorAll("canvas.timeline")].map((canvas, n) => new Timeline(canvas, this.view, this.charts[n], tallest));
    const lag = root.querySelector("canvas.lag");
    if (lag) this.plots.push(new LagPlot(lag, this.view, this.charts));
    this.plots.forEach((plot) => this.listenToPointer(plot));
    this.plots.forEach((plot) => this.listenToKeys(plot));

    root.querySelector(".reset").onclick = () => this.zoomOut();
    for (const button of root.querySelectorAll("[data-pan]")) {
      button.onclick = () => this.change(this.panned(...halfAWindow(button)));
    }
    this.lists = new Lists(root, this.charts, (member) => this.pick(member));
    const search = root.querySelector(".search");
    search.oninput = () => this.find(search.value);
    // Thousands of interleaved owners blur into one colour, unless each owner's rows are together.
    const order = root.querySelector(".order");
    order.value = this.charts[0].rowCount > CROWDED_ROWS ? "owner" : "number";
    order.onchange = () => this.arrange(order.value === "owner");
    order.onchange();
  }

  arrange(byOwner) {
    const [chart, plot] = [this.charts[0], this.plots[0]];
    this.charts.forEach((each) => each.arrange(byOwner));
    const names = chart.topics.map(({ name, size }) => `${name}[${size}]`).concat(byOwner ? chart.members : []);
    plot.pen.font = `12px ${FONT}`;
    this.view.gutter = clamp(names.reduce((most, name) => Math.max(most, plot.width(name)), 0) + 12, 64, 200);
    this.change({ upper: 0, lower: 1 });
  }

  find(text) {
    const { row, member } = this.lists.search(text);
    const { places, rowCount } = this.charts[0];
    const first = clamp(places[row] - ROWS_AROUND_A_FIND / 2, 0, Math.max(rowCount - ROWS_AROUND_A_FIND, 0));
    const rows = row < 0 ? { upper: 0, lower: 1 } : { upper: first / rowCount, lower: Math.min((first + ROWS_AROUND_A_FIND) / rowCount, 1) };
    if (row >= 0 || member >= 0) this.root.querySelector(".owners").open = true;
    this.change({ ...rows, member: member < 0 ? null : member });
  }

  pick(member) {
    this.change({ member: member === this.view.member ? null : member });
  }

  change(changes) {
    Object.assign(this.view, changes);
    const shown = (area) => Object.keys(this.whole).every((key) => Math.abs(this.view[key] - area[key]) < ROUNDING);
    this.root.querySelector(".zoomed").hidden = shown(this.whole);
    for (const button of this.root.querySelectorAll("[data-pan]")) {
      button.disabled = shown(this.panned(...halfAWindow(button)));
    }
    for (const button of this.root.querySelectorAll("[data-member]")) {
      button.ariaPressed = Number(button.dataset.member) === this.view.member;
    }
    this.plots.forEach((plot) => plot.draw());
  }

  zoom(plot, left, right, top, bottom) {
    const { start, end, upper, lower } = this.view;
    this.earlier.push({ start, end, upper, lower });
    const share = (y) => upper + ((y - plot.top) / (plot.bottom - plot.top)) * (lower - upper);
    const from = plot.time(left);
    this.change({ start: from, end: Math.max(plot.time(right), from + 1), upper: share(top), lower: share(bottom) });
  }

  /** The window, moved by shares of its own width and height as far as the chart goes. */
  panned(across, down, { start, end, upper, lower } = this.view) {
    const later = clamp(across * (end - start), -start, this.whole.end - end);
    const below = clamp(down * (lower - upper), -upper, 1 - lower);
    return { start: start + later, end: end + later, upper: upper + below, lower: lower + below };
  }

  zoomOut() {
    this.earlier = [];
    this.change(this.whole);
  }

  /** Undo the last zoom or, with none left, the choice of a member. */
  back() {
    hideTip();
    this.change(this.earlier.pop() ?? { ...this.whole, member: null });
  }

  listenToPointer(plot) {
    const { canvas } = plot;
    const band = Object.assign(element("div"), { id: "band" });
    const hasRows = plot instanceof Timeline;
    let anchor = null;
    const point = (event) => {
      const box = canvas.getBoundingClientRect();
      return { x: event.clientX - box.left, y: event.clientY - box.top };
    };
    /** What a drag has swept. A hand drifts, so a short way along the lesser axis does not count. */
    const swept = ({ x, y }) => {
      const timed = !this.charts[0].phases.length;
      const [across, down] = [Math.abs(x - anchor.x), Math.abs(y - anchor.y)];
      const range = (from, to, low, high, meant) => (meant ? [clamp(Math.min(from, to), low, high), clamp(Math.max(from, to), low, high)] : [low, high]);
      return [
        ...range(anchor.x, x, plot.left, plot.right, timed && (across >= down || across >= Math.max(DRIFT, down / 5))),
        ...range(anchor.y, y, plot.top, plot.bottom, hasRows && (down > across || down >= DRIFT)),
      ];
    };
    const dragged = ({ x, y }) => anchor && Math.hypot(x - anchor.x, y - anchor.y) >= LEAST_DRAG;
    const explain = (event) => {
      const here = point(event);
      const inside = here.x >= plot.left - NEAR && here.x < plot.right;
      showTip(inside && !dragged(here) ? describePoint(plot, here.x, here.y) : [], event);
    };

    canvas.onpointerdown = (event) => {
      if (event.button) return;
      anchor = { ...point(event), grabbed: event.shiftKey && { ...this.view } };
      canvas.setPointerCapture(event.pointerId);
    };
    canvas.onpointermove = (event) => {
      explain(event);
      const here = point(event);
      if (!dragged(here)) return;
      if (anchor.grabbed) {
        const down = hasRows ? (anchor.y - here.y) / plot.height : 0;
        return this.change(this.panned((anchor.x - here.x) / (plot.right - plot.left), down, anchor.grabbed));
      }
      const [[left, right, top, bottom], box] = [swept(here), canvas.getBoundingClientRect()];
      band.style.cssText = `left:${box.left + left}px;top:${box.top + top}px;width:${right - left}px;height:${bottom - top}px`;
      document.body.append(band);
    };
    canvas.onpointerup = (event) => {
      const here = point(event);
      if (anchor?.grabbed) hideTip();
      else if (dragged(here)) this.zoom(plot, ...swept(here));
      else if (event.pointerType === "touch") explain(event);
      else if (anchor && hasRows) this.pick(ownersAt(plot, here.x, here.y)[0]?.member ?? null);
      canvas.onpointercancel();
    };
    canvas.onpointercancel = () => {
      anchor = null;
      band.remove();
    };
    canvas.onpointerleave = (event) => event.pointerType === "touch" || hideTip();
  }

  /** The arrow keys move a cursor, which says what the pointer would. Past an edge, they pan. */
  listenToKeys(plot) {
    const hasRows = plot instanceof Timeline;
    const { phases } = this.charts[0];
    const steps = phases.length || STEPS_ACROSS;
    const moves = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1], PageUp: [0, -10], PageDown: [0, 10] };
    let [step, lane] = [0, 0];
    const lanes = () => plot.laneCount || 1;
    const cursor = () => {
      [step, lane] = [clamp(step, 0, steps - 1), clamp(lane, 0, lanes() - 1)];
      return [plot.left + ((step + 0.5) / steps) * (plot.right - plot.left), plot.top + ((lane + 0.5) / lanes()) * (plot.bottom - plot.top)];
    };
    plot.canvas.onblur = hideTip;
    plot.canvas.onkeydown = (event) => {
      if (event.ctrlKey || event.metaKey || event.altKey) return;
      if (!(event.key in moves || ["Home", "End", "+", "-", "Enter"].includes(event.key))) return;
      event.preventDefault();
      const [across, down] = moves[event.key] ?? [0, 0];
      const wanted = [{ Home: 0, End: steps - 1 }[event.key] ?? step + across, lane + down * hasRows];
      [step, lane] = wanted;
      let [x, y] = cursor();
      if (wanted[0] !== step || wanted[1] !== lane) this.change(this.panned((wanted[0] - step) / steps, (wanted[1] - lane) / lanes()));
      if (event.key === "Enter" && hasRows) this.pick(ownersAt(plot, x, y)[0]?.member ?? null);
      if (event.key === "-") this.back();
      if (event.key === "+") {
        const half = (at, low, high, meant) => (meant ? [(low + at) / 2, (at + high) / 2] : [low, high]);
        const [crowded, share] = [hasRows && plot.height / plot.count < LABELLED_ROW, lane / lanes()];
        this.zoom(plot, ...half(x, plot.left, plot.right, !crowded && !phases.length), ...half(y, plot.top, plot.bottom, crowded));
        if (crowded) lane = Math.floor(share * lanes());
      }
      [x, y] = cursor();
      const box = plot.canvas.getBoundingClientRect();
      showTip(describePoint(plot, x, y), { clientX: box.left + x, clientY: box.top + y }, true);
    };
  }
}

const groups = await unpack();
const roots = document.querySelectorAll(".group");
const chooser = document.getElementById("group");
const views = [];
const chosen = () => chooser?.selectedIndex ?? 0;

function show() {
  readTheme();
  roots.forEach((root, n) => (root.hidden = n !== chosen()));
  if (views[chosen()]) views[chosen()].change({});
  else views[chosen()] = new GroupView(roots[chosen()], groups[chosen()]);
}

for (const button of document.querySelectorAll(".copy")) {
  button.onclick = async () => {
    const code = button.parentElement.querySelector("pre");
    getSelection().selectAllChildren(code);
    // A page that is served without TLS has no clipboard, and the selection has to do.
    await navigator.clipboard?.writeText(code.textContent);
    button.textContent = navigator.clipboard ? "Copied" : "Selected";
  };
}
if (chooser) chooser.onchange = show;
addEventListener("resize", show);
matchMedia("(prefers-color-scheme: dark)").onchange = show;
addEventListener("scroll", hideTip);
addEventListener("pointerdown", hideTip, true);
addEventListener("keydown", (event) => event.key === "Escape" && views[chosen()].back());
show();
document.body.classList.add("drawn");
