// Ties each group's plots to the pointer and the controls.

const LEAST_DRAG = 6;
const CROWDED_ROWS = 120;

class GroupView {
  constructor(element, data) {
    this.element = element;
    this.charts = data.map((each) => new Chart(each));
    this.whole = { start: 0, end: this.charts[0].end, upper: 0, lower: 1 };
    this.view = { ...this.whole, member: null };
    const tallest = this.charts.length > 1 ? 240 : 480;
    this.plots = [...element.querySelectorAll("canvas.timeline")].map(
      (canvas, n) => new Timeline(canvas, this.view, this.charts[n], tallest),
    );
    const lag = element.querySelector("canvas.lag");
    if (lag) this.plots.push(new LagPlot(lag, this.view, this.charts));
    this.plots.forEach((plot) => this.listen(plot));

    this.reset = element.querySelector(".reset");
    this.reset.onclick = () => this.change(this.whole);
    this.buttons = element.querySelectorAll("[data-member]");
    this.buttons.forEach((button, member) => (button.onclick = () => this.pick(member)));
    // Thousands of interleaved owners blur into one colour, unless each owner's rows are together.
    const order = element.querySelector(".order");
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

  pick(member) {
    this.change({ member: member === this.view.member ? null : member });
  }

  change(changes) {
    Object.assign(this.view, changes);
    this.reset.hidden = Object.keys(this.whole).every((key) => this.view[key] === this.whole[key]);
    this.buttons.forEach((button, member) => (button.ariaPressed = member === this.view.member));
    this.plots.forEach((plot) => plot.draw());
  }

  listen(plot) {
    const { canvas } = plot;
    const band = Object.assign(document.createElement("div"), { id: "band" });
    const hasRows = plot instanceof Timeline;
    let anchor = null;
    const point = (event) => {
      const box = canvas.getBoundingClientRect();
      return { x: event.clientX - box.left, y: event.clientY - box.top };
    };
    /** What a drag has swept. Along an axis where it hardly moved, that is everything. */
    const swept = ({ x, y }) => {
      const span = (from, to, low, high, allowed) =>
        allowed && Math.abs(from - to) >= LEAST_DRAG ? [clamp(Math.min(from, to), low, high), clamp(Math.max(from, to), low, high)] : [low, high];
      const across = span(anchor.x, x, plot.left, plot.right, !this.charts[0].phases.length);
      return [...across, ...span(anchor.y, y, plot.top, plot.bottom, hasRows)];
    };
    const dragged = ({ x, y }) => anchor && Math.hypot(x - anchor.x, y - anchor.y) >= LEAST_DRAG;

    canvas.onpointerdown = (event) => {
      if (event.button) return;
      anchor = point(event);
      canvas.setPointerCapture(event.pointerId);
    };
    canvas.onpointermove = (event) => {
      const here = point(event);
      const describe = hasRows ? describeTimeline : describeLag;
      const inside = here.x >= plot.left - NEAR && here.x < plot.right;
      showTip(inside && !dragged(here) ? describe(plot, here.x, here.y) : [], event);
      if (!dragged(here)) return;
      const [[left, right, top, bottom], box] = [swept(here), canvas.getBoundingClientRect()];
      band.style.cssText = `left:${box.left + left}px;top:${box.top + top}px;width:${right - left}px;height:${bottom - top}px`;
      document.body.append(band);
    };
    canvas.onpointerup = (event) => {
      const here = point(event);
      if (dragged(here)) this.zoom(plot, ...swept(here));
      else if (anchor && hasRows) this.pick(ownersAt(plot, here.x, here.y)[0]?.member ?? null);
      canvas.onpointercancel();
    };
    canvas.onpointercancel = () => {
      anchor = null;
      band.remove();
    };
    canvas.onpointerleave = () => (tip.hidden = true);
  }

  zoom(plot, left, right, top, bottom) {
    const { upper, lower } = this.view;
    const share = (y) => upper + ((y - plot.top) / (plot.bottom - plot.top)) * (lower - upper);
    const start = plot.time(left);
    const end = Math.max(plot.time(right), start + 1);
    this.change({ start, end, upper: share(top), lower: share(bottom) });
  }
}

const groups = await unpack();
const elements = document.querySelectorAll(".group");
const chooser = document.getElementById("group");
const views = [];

function show() {
  const chosen = chooser?.selectedIndex ?? 0;
  elements.forEach((element, n) => (element.hidden = n !== chosen));
  if (views[chosen]) views[chosen].change({});
  else views[chosen] = new GroupView(elements[chosen], groups[chosen]);
}

if (chooser) {
  chooser.selectedIndex = chooser.querySelector("[data-broken]")?.index ?? 0;
  chooser.onchange = show;
}
addEventListener("resize", show);
addEventListener("scroll", () => (tip.hidden = true));
show();
document.body.classList.add("drawn");
