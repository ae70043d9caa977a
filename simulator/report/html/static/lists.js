// What the timeline shows, as text that can be searched and read without a pointer.

const FIRST_SHOWN = 50;
const MORE_SHOWN = 500;
const TWO_OWNERS = ["overlap", "single-owner", "handover"];

/** Shows the first items that match, and more on request. */
class List {
  constructor(container, items, draw) {
    Object.assign(this, { container, items, draw });
    this.body = container.querySelector("[data-items]");
    this.more = container.querySelector(".more");
    this.count = container.querySelector(".count");
    this.more.onclick = () => this.show(MORE_SHOWN);
    this.filter(() => true);
  }

  filter(matches) {
    this.matching = this.items.filter(matches);
    this.body.replaceChildren();
    const all = this.matching.length === this.items.length;
    if (this.count) this.count.textContent = (all ? "" : `${grouped(this.matching.length)} of `) + grouped(this.items.length);
    this.show(FIRST_SHOWN);
  }

  show(count) {
    const from = this.body.childElementCount;
    this.body.append(...this.matching.slice(from, from + count).map(this.draw));
    const left = this.matching.length - this.body.childElementCount;
    Object.assign(this.more, { hidden: !left, textContent: `Show more (${grouped(left)} left)` });
  }
}

const during = (item, time) => item.start <= time && time < item.end;
const span = (chart, start, end) => `from ${clock(start)} to ${end < chart.end ? clock(end) : "the end"}`;

/** The whole time for which a row has several owners, if it has at `time`. */
function overlapAt(chart, row, time) {
  let found = null;
  for (const { start, end } of chart.overlaps.filter((each) => chart.holds(each, row))) {
    if (found?.end === start) found.end = end;
    else if (found && time < found.end) break;
    else found = { start, end };
  }
  return found && during(found, time) ? found : null;
}

function findingsOf(chart) {
  return chart.marks
    .filter((mark) => mark.kind !== "event")
    .map((mark) => {
      // A finding dates from the assignment, which takes a moment to reach the second owner.
      const row = chart.rowSets[mark.rowSet][0];
      const first = TWO_OWNERS.includes(mark.title) && chart.overlaps.find((each) => each.end > mark.at && chart.holds(each, row));
      const overlap = first && overlapAt(chart, row, first.start);
      const when = overlap ? span(chart, overlap.start, overlap.end) : clock(mark.at);
      return { ...mark, chart, when: chart.phases.length ? "" : when };
    });
}

function eventsOf(chart) {
  const item = (kind, at, when, text, rowSet = 0) => ({ chart, kind, at, when, text, rowSet, title: "" });
  const lasting = (kind, { start, end, rowSet }, text) => item(kind, start, span(chart, start, end), text, rowSet);
  const events = chart.marks.filter((mark) => mark.kind === "event");
  const drawn = new Set([
    ...events.map((mark) => `${mark.at} ${mark.title}`),
    ...chart.rebalances.map((each) => `${each.start} rebalance: ${each.text.split("; ")[0]}`),
  ]);
  return [
    ...events.map((mark) => item("event", mark.at, clock(mark.at), mark.title)),
    ...chart.rebalances.map((each) => lasting("rebalance", each, `rebalance: ${each.text}`)),
    ...chart.steps.filter(([at, text]) => !drawn.has(`${at} ${text}`)).map(([at, text]) => item("step", at, clock(at), text)),
    ...chart.overlaps.map((each) => lasting("overlap", each, `two owners at once: ${chart.partitions(each)}`)),
    ...chart.unknown.map((each) => lasting("unknown", each, each.text)),
  ].sort((a, b) => a.at - b.at);
}

/** Such as "a from 0:00.000 to 0:20.000; b from 0:23.000 to the end". */
function ownersOf(chart, row) {
  const spells = [];
  for (const { member, start, end } of chart.spells.filter((spell) => chart.holds(spell, row))) {
    const last = spells.findLast((spell) => spell.member === member);
    if (last?.end === start) last.end = end;
    else spells.push({ member, start, end });
  }
  if (!chart.phases.length) {
    return spells.map(({ member, start, end }) => `${chart.members[member]} ${span(chart, start, end)}`).join("; ") || "no owner";
  }
  const at = (step) => spells.filter((spell) => during(spell, step)).map((spell) => chart.members[spell.member]).join(" and ") || "no owner";
  const moved = chart.phases.length > 1 && at(1) !== at(0) ? `; ${at(1)} ${chart.phases[1]}` : "";
  return at(0) + moved + (row in chart.lags ? `; lag ${grouped(chart.lags[row])}` : "");
}

/** A group's lists, and the box that searches them all. */
class Lists {
  constructor(root, charts, pick) {
    this.charts = charts;
    const [chart, several] = [charts[0], charts.length > 1];
    const line = (head, when, text) => element("li", null, element("strong", null, ...head), element("span", "when faint", when), element("span", "text", ...text));
    const drawMark = ({ chart, kind, title, when, text }) => {
      const swatch = Object.assign(element("i", kind), { role: "img", ariaLabel: kind });
      return line([swatch, title], [several && chart.title, when].filter(Boolean).join(", "), prose(text));
    };
    const drawOwners = (row) => {
      const owners = charts.map((each) => element("div", null, (several ? `${each.title}: ` : "") + ownersOf(each, row)));
      return line([chart.partition(row)], "", owners);
    };
    const drawMember = (member) => {
      const button = element("button", memberClass(member), element("i"), chart.members[member]);
      Object.assign(button, { onclick: () => pick(member), ariaPressed: false }).dataset.member = member;
      return button;
    };
    const list = (selector, items, draw) => root.querySelector(selector) && new List(root.querySelector(selector), items, draw);
    this.members = list(".members", [...chart.members.keys()], drawMember);
    this.owners = list(".owners", [...Array(chart.rowCount).keys()], drawOwners);
    this.moves = list(".moves", chart.moves, (text) => element("li", null, text));
    this.marks = [list(".findings", charts.flatMap(findingsOf), drawMark), list(".events", charts.flatMap(eventsOf), drawMark)];
  }

  /** Keep what matches. Returns the row or the member that the text names exactly. */
  search(typed) {
    const [chart, query] = [this.charts[0], typed.trim().toLowerCase()];
    const row = chart.rowNamed(query);
    const member = chart.members.findIndex((name) => name.toLowerCase() === query);
    // A whole name matches only itself: pod-1 is not in pod-10.
    const whole = new RegExp(`(?<![\\w-]|\\w\\.)${query.replace(/\W/g, "\\$&")}(?![\\w-]|\\.\\w)`);
    const has = (text) => (row >= 0 || member >= 0 ? whole.test(text.toLowerCase()) : text.toLowerCase().includes(query));
    const owners = new Set();
    const rows = new Set(row < 0 ? [] : [row]);
    for (const each of query ? this.charts : []) {
      for (const spell of each.spells) {
        if (spell.member === member) each.rowSets[spell.rowSet].forEach((held) => rows.add(held));
        if (row >= 0 && each.holds(spell, row)) owners.add(spell.member);
      }
    }
    const exact = row >= 0 || member >= 0;
    this.members.filter((number) => owners.has(number) || has(chart.members[number]));
    this.owners.filter((each) => !query || rows.has(each) || (!exact && has(chart.partition(each))));
    this.moves?.filter((text) => (row < 0 ? has(text) : text.startsWith(`${chart.partition(row)} `)));
    const concerns = (mark) => has(`${mark.title} ${mark.text}`) || (row >= 0 && mark.chart.holds(mark, row));
    this.marks.forEach((list) => list?.filter(concerns));
    return { row, member };
  }
}
