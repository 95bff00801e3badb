import { type MessagePort, receiveMessageOnPort } from 'node:worker_threads'

/** Takes what has arrived without waiting for a turn of the loop. */
export function receiveAll<Message>(port: MessagePort): Message[] {
  const messages: Message[] = []
  for (let next = receiveMessageOnPort(port); next !== undefined; next = receiveMessageOnPort(port)) {
    messages.push(next.message as Message)
  }
  return messages
}
