// Detail under the pointer, a finger or the keyboard's cursor.

const tip = document.getElementById("tip");
const cursor = document.getElementById("cursor");
const NEAR = 7;
const MOST_LINES = 9;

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
  const unknown = chart.unknown.find((each) => during(each, time));
  if (unknown) return [...lines, ["unknown", unknown.text]];
  const owners = ownersAt(timeline, x, y);
  for (const { member, start, end, epoch, pause } of owners) {
    const state = pause ? `is paused (${pause})` : chart.pauses_known ? "reads it" : "owns it";
    const detail = timed ? ` ${state} ${span(chart, start, end)}${epoch < 0 ? "" : `, ${chart.epochAt(start)} ${epoch}`}` : " owns it";
    lines.push([memberClass(member), chart.members[member] + detail]);
  }
  const overlap = overlapAt(chart, row, time);
  if (overlap) lines.push(["overlap", `${owners.length} owners at once${timed ? `, ${span(chart, overlap.start, overlap.end)}` : ""}`]);
  if (chart.absences.some((each) => during(each, time) && each.first <= row && row < each.last)) {
    lines.push(["absent", "no such partition"]);
  } else if (!owners.length) {
    lines.push(["unowned", "no owner"]);
  }
  if (row in chart.lags) lines.push([null, `lag ${grouped(chart.lags[row])}`]);
  const under = (mark) => timeline.extents(mark).some(([top, bottom]) => top <= y && y < bottom);
  return [...lines, ...chart.marks.filter((mark) => (timed ? near(mark.at) : time < 1) && under(mark)).map(markLine)];
}

function describeLag(plot, x) {
  const time = plot.time(x);
  const lines = plot.charts.map(({ title, lag, unknown }, n) => {
    const behind = lag[upTo(lag, time, ([at]) => at) - 1]?.[1] ?? 0;
    const text = unknown.find((each) => during(each, time))?.text ?? `${grouped(behind)} record${behind === 1 ? "" : "s"}`;
    return [plot.charts.length > 1 ? `line line${n}` : null, `${title}: ${text}`];
  });
  return [[null, `Lag at ${clock(time)}`], ...lines];
}

const describePoint = (plot, x, y) => (plot instanceof Timeline ? describeTimeline(plot, x, y) : describeLag(plot, x));

function hideTip() {
  tip.hidden = cursor.hidden = true;
}

function showTip(lines, { clientX, clientY }, byKeyboard = false) {
  if (lines.length > MOST_LINES) {
    lines = [...lines.slice(0, MOST_LINES - 1), [null, `and ${grouped(lines.length - MOST_LINES + 1)} more`]];
  }
  tip.replaceChildren(...lines.map(([swatch, text]) => element("div", null, swatch ? element("i", swatch) : "", ...prose(text))));
  Object.assign(tip, { hidden: !lines.length, ariaLive: byKeyboard ? "polite" : "off" });
  cursor.hidden = !byKeyboard;
  cursor.style.cssText = `left:${clientX}px;top:${clientY}px`;
  const beside = (at, size, room) => Math.max(at + 14 + size < room ? at + 14 : at - 14 - size, 0);
  tip.style.left = `${beside(clientX, tip.offsetWidth, document.documentElement.clientWidth)}px`;
  tip.style.top = `${beside(clientY, tip.offsetHeight, innerHeight)}px`;
}
