// Pages describe what they show with `h`, and `patch` changes the document to match. It keeps every node that it can,
// so a refresh loses no focus, selection or scroll position. Strings only ever become text nodes, never markup.

/** @typedef {View | string | number | null | undefined | false | Children} Child */
/** @typedef {Child[]} Children */
/** @typedef {(event: never) => unknown} Listener */
/** @typedef {Record<string, string | number | boolean | null | undefined | Listener | Record<string, string>>} Props */

const SVG_TAGS = new Set(["svg", "path"]);

export class View {
  /**
   * @param {string} spec
   * @param {Props} props
   * @param {Children} children
   */
  constructor(spec, props, children) {
    this.spec = spec;
    this.props = props;
    this.children = children;
  }
}

/**
 * @param {string} spec A tag, then any classes: `td.number.quiet`.
 * @param {...(Props | Child)} parts Attributes and children. `key` tells like siblings apart, `class` adds classes.
 */
export function h(spec, ...parts) {
  const [first, ...rest] = parts;
  const hasProps = typeof first === "object" && first?.constructor === Object;
  return new View(
    spec,
    hasProps ? /** @type {Props} */ (first) : {},
    /** @type {Children} */ (hasProps ? rest : parts),
  );
}

/** @type {WeakMap<Node, View>} */
const shown = new WeakMap();

/**
 * @param {Element} parent
 * @param {Child} content
 */
export function patch(parent, content) {
  /** @type {Map<string, ChildNode[]>} */
  const spare = new Map();
  for (const node of parent.childNodes) {
    const identity = identify(shown.get(node) ?? "");
    const alike = spare.get(identity);
    if (alike) alike.push(node);
    else spare.set(identity, [node]);
  }
  const nodes = flatten(content).map((child) => update(spare.get(identify(child))?.shift() ?? create(child), child));
  // Leftovers go first, so that nothing is moved on their account. Moving a node would take the focus from it.
  for (const node of [...spare.values()].flat()) node.remove();
  let place = parent.firstChild;
  for (const node of nodes) {
    if (node === place) place = node.nextSibling;
    else parent.insertBefore(node, place);
  }
}

/**
 * @param {Child} child
 * @returns {(View | string)[]}
 */
function flatten(child) {
  if (Array.isArray(child)) return child.flatMap(flatten);
  if (child === null || child === undefined || child === false || child === "") return [];
  return [child instanceof View ? child : String(child)];
}

/** @param {View | string} child */
function identify(child) {
  return child instanceof View ? `${child.spec} ${child.props.key ?? ""}` : "";
}

/** @param {View | string} child */
function create(child) {
  if (!(child instanceof View)) return document.createTextNode("");
  const [tag] = child.spec.split(".");
  return SVG_TAGS.has(tag) ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
}

/**
 * @param {ChildNode} node
 * @param {View | string} child
 */
function update(node, child) {
  if (!(child instanceof View)) {
    if (node.nodeValue !== child) node.nodeValue = child;
    return node;
  }
  const element = /** @type {HTMLElement} */ (node);
  const before = shown.get(node)?.props;
  // A select needs its options before its value.
  patch(element, child.children);
  if (!before || before.class !== child.props.class) {
    const classes = [...child.spec.split(".").slice(1), child.props.class || ""].join(" ").trim();
    assign(element, "class", classes || null);
  }
  for (const name of Object.keys({ ...before, ...child.props })) {
    const value = child.props[name];
    if (name !== "key" && name !== "class" && value !== before?.[name]) assign(element, name, value);
  }
  shown.set(node, child);
  return node;
}

/**
 * @param {HTMLElement} element
 * @param {string} name
 * @param {Props[string]} value
 */
function assign(element, name, value) {
  if (name.startsWith("on") || name === "value" || name === "checked") {
    if (Reflect.get(element, name) !== value) Reflect.set(element, name, value ?? null);
  } else if (value === null || value === undefined || value === false) {
    element.removeAttribute(name);
  } else if (typeof value === "object") {
    // The content security policy forbids the style attribute, but not this.
    for (const [property, text] of Object.entries(value)) element.style.setProperty(property, text);
  } else {
    element.setAttribute(name, value === true ? "" : String(value));
  }
}
