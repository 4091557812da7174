// Copies the libraries that the console embeds, at the versions in the lock file, with their licences.

import { copyFileSync, readFileSync, writeFileSync } from "node:fs";

const [dagre, inter, to] = ["node_modules/@dagrejs/dagre/dist", "node_modules/@fontsource-variable/inter", "../static/third-party"];
writeFileSync(`${to}/dagre.esm.js`, readFileSync(`${dagre}/dagre.esm.js`, "utf8").replace(/^\/\/# sourceMappingURL.*\n?/m, ""));
copyFileSync(`${dagre}/dagre.esm.js.LEGAL.txt`, `${to}/dagre.esm.js.LEGAL.txt`);
copyFileSync(`${inter}/files/inter-latin-wght-normal.woff2`, `${to}/inter.woff2`);
copyFileSync(`${inter}/LICENSE`, `${to}/inter.LICENSE.txt`);
