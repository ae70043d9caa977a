// Partitions down, time across, coloured by owner.

const MARK_SHAPES = {
  event: new Path2D("M-4.5 -4h9L0 4z"),
  hazard: new Path2D("M0 -6L6 0L0 6L-6 0z"),
  violation: new Path2D("M-3.6 -6L0 -2.4L3.6 -6L6 -3.6L2.4 0L6 3.6L3.6 6L0 2.4L-3.6 6L-6 3.6L-2.4 0L-6 -3.6z"),
};
const LABELLED_ROW = 12;
const THINNEST_ALARM = 4;
const PHASE_GAP = 14;

const colourOf = (member) => THEME.members[member % MEMBER_COLOURS];

function inkOn(colour) {
  const [red, green, blue] = [1, 3, 5].map((at) => (parseInt(colour.slice(at, at + 2), 16) / 255) ** 2.2);
  return 0.2126 * red + 0.7152 * green + 0.0722 * blue > 0.19 ? "#000" : "#fff";
}

function hatch(pen, colour, width, path) {
  const tile = new OffscreenCanvas(24, 24).getContext("2d");
  tile.scale(4, 4);
  Object.assign(tile, { strokeStyle: colour, lineWidth: width }).stroke(new Path2D(path));
  const pattern = pen.createPattern(tile.canvas, "repeat");
  pattern.setTransform(new DOMMatrix().scale(1 / 4));
  return pattern;
}

class Timeline extends Plot {
  constructor(canvas, view, chart, tallest) {
    super(canvas, view, chart.phases.length ? 18 : 42);
    this.chart = chart;
    this.height = clamp(chart.rowCount * 26, 26, tallest);
    const rising = "M-1 7L7 -1M-1 1L1 -1M5 7L7 5";
    this.paused = hatch(this.pen, "#fff", 2.2, rising);
    this.dotted = hatch(this.pen, THEME.grey, 1.2, "M2.4 3h1.2");
    this.shared = hatch(this.pen, "#000", 1.1, `${rising}M-1 -1L7 7`);
  }

  draw() {
    this.clear(this.height);
    const { rowCount } = this.chart;
    this.first = Math.min(Math.round(this.view.upper * rowCount), Math.max(rowCount - 1, 0));
    this.count = Math.max(Math.round(this.view.lower * rowCount) - this.first, 1);
    // Where rows outnumber pixels, each lane of pixels shows the row in its middle.
    this.laneCount = rowCount && Math.min(this.count, this.height);
    this.fill(THEME.rule, this.left - 1, this.top - 1, this.right + 1, this.bottom + 1);
    this.fill(THEME.card, this.left, this.top, this.right, this.bottom);
    this.clipped(this.top, () => this.drawRows());
    this.drawRowLabels();
    this.drawMarks();
    if (!this.chart.phases.length) this.timeAxis();
  }

  rowOfLane(lane) {
    return this.chart.order[this.first + Math.floor(((lane + 0.5) * this.count) / this.laneCount)];
  }

  rowAt(y) {
    return this.rowOfLane(Math.floor(((y - this.top) / this.height) * this.laneCount));
  }

  yOfLane(lane) {
    return this.top + Math.round((lane * this.height) / this.laneCount);
  }

  y(place) {
    return this.top + Math.round(((place - this.first) * this.height) / this.count);
  }

  inView(item) {
    return item.end > this.view.start && item.start < this.view.end;
  }

  /** The gravest last, so that it is drawn on top. */
  marksInView() {
    const weight = (mark) => Object.keys(MARK_SHAPES).indexOf(mark.kind);
    return this.chart.marks
      .filter((mark) => mark.at >= this.view.start && mark.at <= this.view.end)
      .sort((a, b) => weight(a) - weight(b));
  }

  sides(item) {
    const inset = this.chart.phases.length && PHASE_GAP / 2;
    const xs = [this.x(item.start) + inset * (item.start > 0), this.x(item.end) - inset * (item.end < this.chart.end)];
    return xs.map((x) => Math.round(clamp(x, this.left, this.right)));
  }

  /** Rectangles of one member in one state: spells joined along each lane, then across lanes. */
  blocks() {
    const { chart } = this;
    const laneOf = new Int32Array(chart.rowCount).fill(-1);
    const lanes = Array.from({ length: this.laneCount }, (_, lane) => {
      laneOf[this.rowOfLane(lane)] = lane;
      return [];
    });
    for (const spell of chart.spells.filter((each) => this.inView(each))) {
      const [left, right] = this.sides(spell);
      const [member, paused] = [spell.member, Boolean(spell.pause)];
      if (left === right) continue;
      for (const row of chart.rowSets[spell.rowSet]) {
        if (laneOf[row] < 0) continue;
        const last = lanes[laneOf[row]].at(-1);
        if (last?.right === left && last.member === member && last.paused === paused) last.right = right;
        else lanes[laneOf[row]].push({ member, paused, left, right });
      }
    }
    const blocks = [];
    let above = new Map();
    lanes.forEach((pieces, lane) => {
      const here = new Map();
      for (const piece of pieces) {
        let block = above.get(piece.left);
        if (!block || ["member", "paused", "right"].some((key) => block[key] !== piece[key])) {
          blocks.push((block = Object.assign(piece, { top: this.yOfLane(lane) })));
        }
        block.bottom = this.yOfLane(lane + 1);
        here.set(piece.left, block);
      }
      above = here;
    });
    return blocks;
  }

  drawRows() {
    const { chart, pen, view } = this;
    for (const absence of chart.absences.filter((each) => this.inView(each))) {
      const [left, right] = this.sides(absence);
      for (let lane = 0; lane < this.laneCount; lane++) {
        const row = this.rowOfLane(lane);
        if (row < absence.first || row >= absence.last) continue;
        this.fill(THEME.absent, left, this.yOfLane(lane), right, this.yOfLane(lane + 1));
      }
    }
    const blocks = this.blocks();
    const seam = this.height / this.count >= 6 ? 1 : 0;
    for (const { member, paused, left, top, right, bottom } of blocks) {
      pen.globalAlpha = view.member === null || view.member === member ? 1 : 0.12;
      this.fill(colourOf(member), left, top, right, bottom - seam);
      if (paused) this.fill(this.paused, left, top, right, bottom - seam);
    }
    pen.globalAlpha = 1;
    this.drawOwners(blocks);
    for (const overlap of chart.overlaps.filter((each) => this.inView(each))) {
      const [left, right] = this.sides(overlap);
      for (const [top, bottom] of this.extents(overlap)) {
        this.fill("#fffa", left, top, Math.max(right, left + THINNEST_ALARM), bottom);
        this.fill(this.shared, left, top, Math.max(right, left + THINNEST_ALARM), bottom);
      }
    }
    for (const unknown of chart.unknown.filter((each) => this.inView(each))) {
      const [left, right] = this.sides(unknown);
      this.fill(THEME.card, left, this.top, right, this.bottom);
      this.fill(this.dotted, left, this.top, right, this.bottom);
      this.fill(THEME.ink, left, this.top, left + 1, this.bottom);
      const [x, y, half] = [(left + right) / 2, (this.top + this.bottom) / 2, this.width(unknown.text) / 2 + 6];
      if (2 * half > right - left) continue;
      this.fill(THEME.card, x - half, y - 9, x + half, y + 9);
      this.write(unknown.text, x, y, { align: "center", colour: THEME.ink });
    }
    for (const mark of this.marksInView()) {
      const x = Math.min(Math.round(this.x(mark.at)), this.right - THINNEST_ALARM);
      for (const [top, bottom] of this.extents(mark)) {
        this.fill(THEME.card, x - 1, top, x + THINNEST_ALARM + 1, bottom);
        this.fill(THEME[mark.kind], x, top, x + THINNEST_ALARM, bottom);
      }
    }
  }

  /** Name the owner wherever there is room, so that colour is never the only clue. */
  drawOwners(blocks) {
    this.pen.font = `11px ${FONT}`;
    const widths = new Map();
    for (const { member, paused, left, top, right, bottom } of blocks) {
      const [name, short] = [this.chart.members[member], this.chart.shortNames[member]];
      if (paused || bottom - top < LABELLED_ROW || (this.view.member ?? member) !== member) continue;
      if (!widths.has(member)) widths.set(member, Math.min(this.width(name), Math.max(this.width(short), 60), 120));
      if (widths.get(member) + 8 > right - left) continue;
      const style = { align: "center", colour: inkOn(colourOf(member)), room: right - left - 6, short };
      this.write(name, (left + right) / 2, (top + bottom) / 2, style);
    }
  }

  /** Where an item's rows lie, from top to bottom. One row in ten thousand still shows. */
  extents(item) {
    const extents = [];
    for (const place of this.chart.rowSets[item.rowSet].map((row) => this.chart.places[row]).sort()) {
      if (place < this.first || place >= this.first + this.count) continue;
      const top = Math.min(this.y(place), this.bottom - THINNEST_ALARM);
      const bottom = Math.max(this.y(place + 1), top + THINNEST_ALARM);
      if (extents.at(-1)?.[1] >= top) extents.at(-1)[1] = bottom;
      else extents.push([top, bottom]);
    }
    return extents;
  }

  drawRowLabels() {
    const { chart } = this;
    const style = { align: "right", room: this.left - 10 };
    if (this.height / this.count >= LABELLED_ROW) {
      this.pen.font = `11px ${FONT}`;
      for (let lane = 0; lane < this.laneCount; lane++) {
        const middle = (this.yOfLane(lane) + this.yOfLane(lane + 1)) / 2;
        this.write(chart.partition(this.rowOfLane(lane)), this.left - 8, middle, style);
      }
      this.pen.font = `12px ${FONT}`;
      return;
    }
    let free = this.top - LABELLED_ROW;
    for (const band of chart.bands) {
      const [from, to] = [band.first, band.first + band.size].map((place) =>
        clamp(place, this.first, this.first + this.count),
      );
      const [top, bottom] = [this.y(from), this.y(to)];
      const middle = (top + bottom) / 2;
      if (from === to || middle < free + LABELLED_ROW + 4) continue;
      const roomy = !chart.byOwner && bottom - top > 3 * LABELLED_ROW;
      this.fill(THEME.faint, this.left - 5, top + 1, this.left - 4, Math.max(bottom - 1, top + 2));
      this.write(band.name, this.left - 10, middle - 7 * roomy, { ...style, colour: THEME.ink, short: band.short });
      if (roomy) this.write(`${from - band.first}-${to - band.first - 1}`, this.left - 10, middle + 7, style);
      free = middle + 7 * roomy;
    }
  }

  /** The strip above the rows: events and findings, and under them the rebalances. */
  drawMarks() {
    const { chart, pen } = this;
    chart.phases.forEach((phase, step) =>
      this.write(phase, this.x(step + 0.5), this.bottom + 12, { align: "center", colour: THEME.ink }),
    );
    for (const rebalance of chart.rebalances.filter((each) => this.inView(each))) {
      const [left, right] = this.sides(rebalance);
      this.fill(THEME.grey, left, this.top - 8, Math.max(right, left + 2), this.top - 3);
    }
    const marks = this.marksInView();
    const y = chart.phases.length ? 8 : 26;
    const xs = [...new Set(marks.map((mark) => Math.round(this.x(mark.at))))].sort((a, b) => a - b);
    const labels = new Map();
    for (const mark of marks) {
      const x = Math.round(this.x(mark.at));
      pen.save();
      pen.translate(Math.min(x, this.right - 6), y);
      Object.assign(pen, { fillStyle: THEME[mark.kind], strokeStyle: THEME.card, lineWidth: 2 });
      pen.stroke(MARK_SHAPES[mark.kind]);
      pen.fill(MARK_SHAPES[mark.kind]);
      pen.restore();
      labels.set(x, mark);
    }
    pen.font = `11px ${FONT}`;
    // A label stands beside its mark or, if the next mark is in the way, above it.
    let free = chart.phases.length ? Infinity : 0;
    xs.forEach((x, n) => {
      const { title, kind } = labels.get(x);
      const [style, width] = [{ colour: THEME[kind] }, this.width(title)];
      const left = Math.min(x - 5, this.right - width);
      if (x + width + 16 <= (xs[n + 1] ?? this.right)) {
        this.write(title, x + 9, y, style);
      } else if (left >= free && (xs[n + 2] ?? Infinity) > x + width / 2) {
        this.write(title, left, y - 13, style);
        free = left + width + 8;
      }
    });
    pen.font = `12px ${FONT}`;
  }
}
