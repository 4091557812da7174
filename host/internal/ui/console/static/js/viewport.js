// A surface that pans and zooms. It scrolls natively, so that touch, wheel and focus all work.

import { h } from "./dom.js";
import { iconButton } from "./parts.js";

/** @import { Point } from "./layout.js" */

const [least, legible, most] = [0.15, 0.7, 1.6];

export function viewport() {
  const surface = h("div", { class: "surface" });
  const frame = h("div", { class: "frame" }, surface);
  const scroller = h("div", { class: "scroller", onpointerdown, onpointermove });
  scroller.append(frame);
  let size = { width: 0, height: 0 };
  let scale = 1;
  let zoomed = false;

  /** Where a point of the surface is, from the scroller's corner. @param {Point} p */
  const onScreen = (p) => ({
    x: frame.offsetLeft + p.x * scale - scroller.scrollLeft,
    y: frame.offsetTop + p.y * scale - scroller.scrollTop,
  });
  const middle = () => ({ x: scroller.clientWidth / 2, y: scroller.clientHeight / 2 });
  const fitting = () => Math.min(scroller.clientWidth / size.width, scroller.clientHeight / size.height, 1);

  /** Zooms, and puts a point of the surface at a place on screen. @param {number} zoom @param {Point} p @param {Point} place */
  function show(zoom, p, place) {
    scale = Math.min(Math.max(zoom, least), most);
    Object.assign(surface.style, { width: `${size.width}px`, height: `${size.height}px`, scale });
    Object.assign(frame.style, { width: `${Math.floor(size.width * scale)}px`, height: `${Math.floor(size.height * scale)}px` });
    const now = onScreen(p);
    scroller.scrollBy(now.x - place.x, now.y - place.y);
  }

  /** @param {number} factor @param {Point} place */
  function zoomBy(factor, place = middle()) {
    zoomed = true;
    const origin = onScreen({ x: 0, y: 0 });
    show(scale * factor, { x: (place.x - origin.x) / scale, y: (place.y - origin.y) / scale }, place);
  }

  /** @param {PointerEvent} event */
  function onpointerdown(event) {
    if (event.pointerType === "mouse" && event.button === 0 && !(/** @type {Element} */ (event.target).closest("a")))
      scroller.setPointerCapture(event.pointerId);
  }

  /** @param {PointerEvent} event */
  function onpointermove(event) {
    if (scroller.hasPointerCapture(event.pointerId)) scroller.scrollBy(-event.movementX, -event.movementY);
  }

  scroller.addEventListener(
    "wheel",
    (event) => {
      if (!event.ctrlKey && !event.metaKey) return;
      event.preventDefault();
      const { left, top } = scroller.getBoundingClientRect();
      zoomBy(2 ** (-Math.max(-30, Math.min(event.deltaY, 30)) / 100), { x: event.clientX - left, y: event.clientY - top });
    },
    { passive: false },
  );

  // When the details open, what they are about stays in sight.
  new ResizeObserver(() => {
    if (!size.width) return;
    const corner = { x: 0, y: 0 };
    if (!zoomed) show(Math.max(fitting(), legible), corner, onScreen(corner));
    surface.querySelector("[aria-current]")?.scrollIntoView({ block: "nearest", inline: "nearest" });
  }).observe(scroller, { box: "border-box" });

  const controls = h(
    "div",
    { class: "zoom" },
    iconButton("Zoom in", "plus", () => zoomBy(1.25)),
    iconButton("Zoom out", "minus", () => zoomBy(0.8)),
    iconButton("Fit the whole graph", "fit", () => zoomBy(fitting() / scale)),
  );

  return {
    scroller,
    surface,
    controls,
    /** Shows as much as stays legible, around p. @param {typeof size} next @param {Point} p */
    open(next, p) {
      [size, zoomed] = [next, false];
      show(Math.max(fitting(), legible), p, middle());
    },
    /** Changes the size, while what moves from one point to another stays put. @param {typeof size} next @param {Point} from @param {Point} to */
    resize(next, from, to) {
      const place = onScreen(from);
      size = next;
      show(scale, to, place);
    },
  };
}
