// The console's state is the URL's fragment: #/PATH?QUERY.

/** @typedef {Record<string, string | number | string[] | undefined | null>} Query */

/** @param {string} path @param {Query} query */
export function withQuery(path, query = {}) {
  const params = new URLSearchParams();
  for (const [name, values] of Object.entries(query)) {
    for (const value of [values].flat()) if (value) params.append(name, String(value));
  }
  return params.size ? `${path}?${String(params).replaceAll("%3A", ":")}` : path;
}

export function here() {
  const [path = "", ...query] = location.hash.replace(/^#\/?/, "").split("?");
  return { path, query: new URLSearchParams(query.join("?")) };
}

/** @param {string} path @param {Query} [query] */
export const link = (path, query) => withQuery(`#/${path}`, query);

/** A link to this page with some of its query changed. @param {Query} changes */
export function amended(changes) {
  const { path, query } = here();
  return link(path, { ...Object.fromEntries([...query.keys()].map((name) => [name, query.getAll(name)])), ...changes });
}

/** @param {string} name */
export const pipelineLink = (name) => link(`pipelines/${encodeURIComponent(name)}`);

/** @param {string} id */
export const lineageLink = (id) => link("lineage", { node: id, show: id });
