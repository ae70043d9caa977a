// The charts that chart.py wrote, unpacked, and what can be asked of them.

const packed = document.getElementById("data");
const LONGEST_HISTORY = 16;

async function unpack() {
  const bytes = Uint8Array.from(atob(packed.textContent), (char) => char.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Response(stream).json();
}

const named = (tuples, ...keys) =>
  tuples.map((tuple) => Object.fromEntries(keys.map((key, n) => [key, tuple[n]])));

/** How many leading items of an ascending list are at most `value`. */
function upTo(items, value, key = (item) => item) {
  let [low, high] = [0, items.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    if (key(items[middle]) <= value) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** Orders lists of numbers as words are ordered, except that the shorter comes last. */
function compare(a, b) {
  const at = a.findIndex((number, n) => number !== b[n]);
  return at < 0 || at >= b.length ? b.length - a.length : a[at] - b[at];
}

/** Such as "…3f2a1b4c" for "consumer-payments-1-3f2a1b4c", where the others start alike. */
function withoutWhatAllShare(names) {
  const words = names.map((name) => name.split(/(?<=[-_. ])/));
  const shared = (wordAt) => {
    let count = 0;
    while (words.length > 1 && words.every((each) => count < each.length - 1 && wordAt(each, count) === wordAt(words[0], count))) count++;
    return count;
  };
  const [head, tail] = [shared((each, n) => each[n]), shared((each, n) => each.at(-1 - n))];
  return words.map((each) => (head ? "…" : "") + each.slice(head, Math.max(each.length - tail, head + 1)).join("") + (tail ? "…" : ""));
}

class Chart {
  constructor(data) {
    Object.assign(this, data);
    this.rowCount = 0;
    this.topics = named(data.topics, "name", "size");
    for (const topic of this.topics) {
      topic.first = this.rowCount;
      this.rowCount += topic.size;
    }
    this.spells = named(data.spells, "member", "start", "end", "rowSet", "epoch", "pause");
    this.spells.sort((a, b) => a.start - b.start);
    this.overlaps = named(data.overlaps, "start", "end", "rowSet");
    this.absences = named(data.absences, "start", "end", "first", "last");
    this.rebalances = named(data.rebalances, "start", "end", "text");
    this.unknown = named(data.unknown, "start", "end", "text");
    this.marks = named(data.marks, "at", "kind", "title", "text", "rowSet");
    this.shortNames = withoutWhatAllShare(this.members);
    this.rowSets = [new Int32Array()];
    const rowsOf = (gaps, row = 0) => gaps.map((gap) => (row += gap));
    for (const [base, gained, lost] of data.row_sets) {
      const gone = new Set(rowsOf(lost));
      const kept = this.rowSets[base].filter((row) => !gone.has(row));
      this.rowSets.push(Int32Array.from([...kept, ...rowsOf(gained)]).sort());
    }
  }

  holds(item, row) {
    const rows = this.rowSets[item.rowSet];
    return rows[upTo(rows, row) - 1] === row;
  }

  /** What the group's protocol called an epoch at a time. */
  epochAt(time) {
    return this.conversions.findLast(([at]) => at <= time)?.[1] ?? this.epoch;
  }

  topicOf(row) {
    return this.topics[upTo(this.topics, row, (topic) => topic.first) - 1];
  }

  partition(row) {
    const topic = this.topicOf(row);
    return `${topic.name}[${row - topic.first}]`;
  }

  /** The first few of an item's. */
  partitions(item) {
    const rows = [...this.rowSets[item.rowSet]];
    const rest = rows.length > 5 ? ` and ${grouped(rows.length - 4)} more` : "";
    return rows.slice(0, rest ? 4 : 5).map((row) => this.partition(row)).join(", ") + rest;
  }

  /** The row of "orders[3]", "orders-3" or "orders 3" in lower case, or -1. */
  rowNamed(text) {
    const [, name, number] = text.match(/^(.+?)(?:\[|-|:| +)(\d+)\]?$/) ?? [];
    const topic = this.topics.find((each) => each.name.toLowerCase() === name);
    return topic && number < topic.size ? topic.first + Number(number) : -1;
  }

  /** For each row: its first owner, when it first moved, its second owner, and so on. */
  histories() {
    const histories = Array.from({ length: this.rowCount }, () => []);
    for (const { member, start, rowSet } of this.spells) {
      for (const row of this.rowSets[rowSet]) {
        const history = histories[row];
        if (!history.length) history.push(member);
        else if (history.at(-1) !== member && history.length < LONGEST_HISTORY) history.push(start, member);
      }
    }
    return histories;
  }

  /** Put the rows in order. `bands` are the runs of places that share a label. */
  arrange(byOwner) {
    this.byOwner = byOwner;
    this.order = Int32Array.from({ length: this.rowCount }, (_, row) => row);
    this.bands = this.topics;
    if (byOwner) {
      const histories = this.histories();
      const owners = histories.map((history) => history[0]);
      this.order.sort((a, b) => compare(histories[a], histories[b]) || a - b);
      this.bands = [];
      this.order.forEach((row, first) => {
        if (!first || owners[row] !== owners[this.order[first - 1]]) {
          this.bands.push({ name: this.members[owners[row]] ?? "no owner", short: this.shortNames[owners[row]], first, size: 0 });
        }
        this.bands.at(-1).size++;
      });
    }
    this.places = new Int32Array(this.rowCount);
    this.order.forEach((row, place) => (this.places[row] = place));
  }
}
