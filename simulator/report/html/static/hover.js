// Detail under the pointer. Users' text reaches the page only as text nodes.

const tip = document.getElementById("tip");
const NEAR = 7;
const MOST_LINES = 9;

const during = (item, time) => item.start <= time && time < item.end;
const markLine = (mark) => [mark.kind, mark.text ? `${mark.kind} of ${mark.title}: ${mark.text}` : `${clock(mark.at)} ${mark.title}`];

function ownersAt(timeline, x, y) {
  const { chart } = timeline;
  const [time, row] = [timeline.time(x), timeline.rowAt(y)];
  return chart.spells.filter((spell) => during(spell, time) && chart.holds(spell, row));
}

/** Lines of [swatch, text] for a point of a timeline. */
function describeTimeline(timeline, x, y) {
  const { chart } = timeline;
  const time = timeline.time(x);
  const timed = !chart.phases.length;
  const when = timed ? `at ${clock(time)}` : chart.phases[Math.floor(time)];
  const near = (at) => Math.abs(timeline.x(at) - x) <= NEAR;
  if (y < timeline.top) {
    const rebalances = chart.rebalances.filter((each) => during(each, time) || near(each.start));
    const lines = [
      ...chart.marks.filter((mark) => near(mark.at)).map(markLine),
      ...rebalances.map(({ start, end, text }) => ["rebalance", `${clock(start)} to ${clock(end)} rebalance: ${text}`]),
    ];
    return lines.length ? [[null, when], ...lines] : [];
  }
  if (y >= timeline.bottom || !chart.rowCount) return [];

  const row = timeline.rowAt(y);
  const lines = [[null, `${chart.partition(row)} ${when}`]];
  const owners = ownersAt(timeline, x, y);
  for (const { member, start, end, generation, pause } of owners) {
    const state = pause ? `is paused (${pause})` : "reads it";
    const span = `from ${clock(start)} to ${end < chart.end ? clock(end) : "the end"}`;
    const detail = timed ? ` ${state} ${span}, generation ${generation}` : " owns it";
    lines.push([`m${member % PALETTE.length}`, chart.members[member] + detail]);
  }
  if (owners.length > 1) lines.push(["overlap", `${owners.length} owners at once`]);
  if (chart.absences.some((each) => during(each, time) && each.first <= row && row < each.last)) {
    lines.push(["absent", "no such partition"]);
  } else if (!owners.length) {
    lines.push(["unowned", "no owner"]);
  }
  if (row in chart.lags) lines.push([null, `lag ${grouped(chart.lags[row])}`]);
  const under = (mark) => timeline.extents(mark).some(([top, bottom]) => top <= y && y < bottom);
  return [...lines, ...chart.marks.filter((mark) => (near(mark.at) || !timed) && under(mark)).map(markLine)];
}

function describeLag(plot, x) {
  const time = plot.time(x);
  const lines = plot.charts.map(({ title, lag }, n) => {
    const behind = lag[upTo(lag, time, ([at]) => at) - 1]?.[1] ?? 0;
    return [plot.charts.length > 1 ? `line line${n}` : null, `${title}: ${grouped(behind)} records`];
  });
  return [[null, `Lag at ${clock(time)}`], ...lines];
}

function showTip(lines, { clientX, clientY }) {
  if (lines.length > MOST_LINES) {
    lines = [...lines.slice(0, MOST_LINES - 1), [null, `and ${grouped(lines.length - MOST_LINES + 1)} more`]];
  }
  tip.replaceChildren(
    ...lines.map(([swatch, text]) => {
      const line = document.createElement("div");
      if (swatch) line.append(Object.assign(document.createElement("i"), { className: swatch }));
      line.append(text);
      return line;
    }),
  );
  tip.hidden = !lines.length;
  const beside = (at, size, room) => Math.max(at + 14 + size < room ? at + 14 : at - 14 - size, 0);
  tip.style.left = `${beside(clientX, tip.offsetWidth, document.documentElement.clientWidth)}px`;
  tip.style.top = `${beside(clientY, tip.offsetHeight, innerHeight)}px`;
}
