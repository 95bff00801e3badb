declare module '*.css'

/** The library ships no types. This is the part that the page uses. */
declare module 'd3-flame-graph' {
  export interface Box<Data> {
    data: Data
    parent: Box<Data> | null
    children?: Box<Data>[]
    x0: number
    x1: number
  }

  export interface FlameGraph<Data> {
    (selection: unknown): void
    width(pixels: number): this
    height(pixels: number): this
    cellHeight(pixels: number): this
    inverted(rootOnTop: boolean): this
    transitionDuration(ms: number): this
    getName(getName: (box: Box<Data>) => string): this
    getValue(getValue: (data: Data) => number): this
    label(getLabel: (box: Box<Data>) => string): this
    /** Called on every zoom, including a reset. */
    onClick(listener: (box: Box<Data>) => void): this
    update(): this
    zoomTo(box: Box<Data>): void
    resetZoom(): void
  }

  export default function flamegraph<Data>(): FlameGraph<Data>
}
