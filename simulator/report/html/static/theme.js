// The colours of page.css, for drawing. They change with the system's light or dark theme.

const THEME = {};
const MEMBER_COLOURS = 8;

function readTheme() {
  const style = getComputedStyle(document.documentElement);
  const read = (name) => style.getPropertyValue(`--${name}`).trim();
  for (const name of ["ink", "faint", "rule", "card", "absent", "grey", "hazard", "violation"]) THEME[name] = read(name);
  THEME.event = THEME.ink;
  THEME.members = Array.from({ length: MEMBER_COLOURS }, (_, n) => read(`m${n}`));
}

const memberClass = (member) => `m${member % MEMBER_COLOURS}`;

/** Users' text reaches the page only as text nodes. */
function element(tag, className, ...children) {
  const made = Object.assign(document.createElement(tag), className ? { className } : {});
  made.append(...children);
  return made;
}

/** Text in which `backticks` mark code. */
function prose(text) {
  return text.split(/`([^`]+)`/).map((part, n) => (n % 2 ? element("code", null, part) : part));
}
