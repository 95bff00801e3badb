export interface ListNode<Node> {
  previous: Node | undefined
  next: Node | undefined
}

/** An intrusive list in insertion order. A `Set` that keeps filling and emptying would reallocate on most queries. */
export class LinkedList<Node extends ListNode<Node>> {
  size = 0
  head: Node | undefined = undefined
  #tail: Node | undefined = undefined

  append(node: Node): void {
    node.previous = this.#tail
    if (this.#tail === undefined) this.head = node
    else this.#tail.next = node
    this.#tail = node
    this.size++
  }

  /** `node` must be in this list. */
  remove(node: Node): void {
    const { previous, next } = node
    if (previous === undefined) this.head = next
    else previous.next = next
    if (next === undefined) this.#tail = previous
    else next.previous = previous
    node.previous = node.next = undefined
    this.size--
  }

  find(predicate: (node: Node) => boolean): Node | undefined {
    let node = this.head
    while (node !== undefined && !predicate(node)) node = node.next
    return node
  }

  toArray(): Node[] {
    const nodes: Node[] = []
    for (let node = this.head; node !== undefined; node = node.next) nodes.push(node)
    return nodes
  }
}
