// Templates make text nodes of what is put into them, so span text can never become markup.
export {
  html, render, useEffect, useErrorBoundary, useLayoutEffect, useMemo, useRef, useState,
} from "./vendor/htm-preact.min.js";
