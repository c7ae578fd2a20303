// An evaluation's videos, pictures and other files.
import { h } from "./dom.js";

export const isVideo = (name) => /\.(mp4|webm)$/i.test(name);
export const isPicture = (name) => /\.(png|jpe?g|gif|webp)$/i.test(name);

// The addresses that did not load.
const missing = new Set();

// `redraw` is called if it turns out to be missing.
export function mediaFigure(run, { id, folder }, name, redraw, caption = name) {
  const path = name.split("/").map(encodeURIComponent).join("/");
  const src = `media/${run.job.id}/${run.mediaPass}/${id}/${path}`;
  const onerror = () => {
    missing.add(src);
    redraw();
  };
  const link = (content) => h("a", { href: src, target: "_blank" }, content);
  let content = null;
  if (missing.has(src)) {
    const why = `The coordinator cannot read this in ${folder}, or the browser cannot show it.`;
    content = h("p", { class: "muted" }, why);
  } else if (isVideo(name)) {
    const autoplay = !matchMedia("(prefers-reduced-motion)").matches;
    const playing = { controls: true, loop: true, playsinline: true, autoplay };
    content = h("video", { src, ...playing, "aria-label": name, onerror });
    content.muted = true;
  } else if (isPicture(name)) {
    content = link(h("img", { src, alt: name, loading: "lazy", onerror }));
  }
  const legend = h("figcaption", { title: name }, link(caption));
  return h("figure", { class: "card medium", "data-key": src }, legend, content);
}
