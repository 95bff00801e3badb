// What a problem's row, its card and its line in a comparison have in common.
import { formatLibrary } from '../../model/format'
import { formatCause, formatLocation, formatRouteShares } from '../format'
import { formatCoverage, getRoutesTitle } from '../report/labels'
import type { Change, Problem } from '../report/model'
import { type Child, createElement } from './dom'

export const renderCause = (problem: Problem | Change) => createElement('span', { class: 'tag' }, formatCause(problem))

export function renderOrigin({ origin, library }: Pick<Problem, 'origin' | 'library'>): Child {
  const parts = [
    origin?.approximate && 'at or below ',
    ...(origin ? [createElement('b', {}, origin.function), ' ', formatLocation(origin)] : []),
    library && `${origin ? ', ' : ''}in ${formatLibrary(library)}`
  ]
  return (origin || library) && createElement('code', { class: 'where' }, ...parts)
}

export function renderRoutes(problem: Problem): Child {
  const { routes } = problem
  return (
    routes &&
    createElement(
      'code',
      { class: 'where' },
      `${getRoutesTitle(problem)}: `,
      createElement('b', {}, formatRouteShares(routes)),
      formatCoverage(problem)
    )
  )
}

export const renderAdvice = ({ advice }: Pick<Problem, 'advice'>) =>
  createElement('p', { class: 'advice' }, createElement('b', {}, 'Fix'), ' ', advice)
