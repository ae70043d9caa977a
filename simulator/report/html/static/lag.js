// Lag over time, on the timeline's axis. page.css has the same lines for the key.

const LINES = [
  { colour: "#d55e00", width: 1.5, dashes: [] },
  { width: 2.5, dashes: [] },
  { colour: "#0072b2", width: 2, dashes: [6, 3] },
  { colour: "#009e73", width: 2, dashes: [2, 2] },
];

class LagPlot extends Plot {
  constructor(canvas, view, charts) {
    super(canvas, view, 8);
    this.charts = charts;
  }

  draw() {
    this.clear(96);
    const { pen, view } = this;
    const shown = this.charts.map(({ lag }) => {
      const [from, to] = [view.start, view.end].map((time) => upTo(lag, time, ([at]) => at));
      return lag.slice(Math.max(from - 1, 0), to + 1);
    });
    const peak = shown.flat().reduce((most, [, lag]) => Math.max(most, lag), 2);
    const power = 10 ** Math.floor(Math.log10(peak));
    const ceiling = [1, 1.2, 1.6, 2, 3, 4, 5, 6, 8, 10].map((n) => Math.round(n * power)).find((n) => n >= peak && n % 2 === 0);
    const y = (lag) => this.bottom - (lag / ceiling) * (this.bottom - this.top);
    for (const lag of [0, ceiling / 2, ceiling]) {
      this.fill(THEME.rule, this.left, y(lag), this.right, y(lag) + 1);
      this.write(grouped(lag), this.left - 8, y(lag), { align: "right" });
    }
    this.clipped(0, () =>
      shown.forEach((points, n) => {
        const { colour = THEME.ink, width, dashes } = LINES[shown.length > 1 ? n : 1];
        pen.beginPath();
        for (const [at, lag] of points) pen.lineTo(this.x(at), y(lag) - 1);
        Object.assign(pen, { strokeStyle: colour, lineWidth: width, lineJoin: "round" }).setLineDash(dashes);
        pen.stroke();
      }),
    );
    this.timeAxis();
  }
}
