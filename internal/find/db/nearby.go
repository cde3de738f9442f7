package db

import (
	"cmp"
	"slices"
)

// maxNeighbours bounds the records that one look-up reads.
const maxNeighbours = 8

// nearest returns the few items whose extents are nearest to the key's, the nearest first.
func nearest[T any](k Key, items []T, extentOf func(T) extent) []T {
	type neighbour struct {
		item     T
		distance float64
	}
	var neighbours []neighbour
	for _, item := range items {
		if distance, near := k.extent().distance(extentOf(item)); near {
			neighbours = append(neighbours, neighbour{item, distance})
		}
	}
	slices.SortStableFunc(neighbours, func(a, b neighbour) int { return cmp.Compare(a.distance, b.distance) })
	items = nil
	for _, n := range neighbours[:min(len(neighbours), maxNeighbours)] {
		items = append(items, n.item)
	}
	return items
}

// nearby returns those of a family's records that are for the key's layer at a near size.
func nearby(k Key, family []Record) []Record {
	alike := slices.DeleteFunc(slices.Clone(family), func(r Record) bool { return !k.Conv.paddedAlike(r.Key.Conv) })
	return nearest(k, alike, func(r Record) extent { return r.Key.extent() })
}
