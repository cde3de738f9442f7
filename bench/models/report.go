package main

import (
	"fmt"
	"math"
	"strings"

	"github.com/findconv/findconv/internal/testkit/models"
	"github.com/pkg/errors"
)

// report prints a table row by row, and keeps what goes under it.
type report struct {
	begun    bool
	speedUps map[string]float64 // by model, where the sides agreed
}

const unknown = "–"

func printCells(cells ...string) { fmt.Printf("| %s |\n", strings.Join(cells, " | ")) }

func printHeading(r result) {
	about, headings := r.ours.worker.about, []string{"Model", "Batch", "findconv, ms", "findconv, MiB"}
	if !*alone {
		about += "; " + r.peers[0].worker.about
		memory := "PyTorch, MiB"
		if onCPU() {
			memory += " / net of import"
		}
		headings = append(headings, "PyTorch, ms / channels-last", memory, "Speed", "Losses differ", "Worst gradient")
	}
	fmt.Printf("%s.\n\n", about)
	printCells(headings...)
	fmt.Printf("|---|%s\n", strings.Repeat("--:|", len(headings)-1))
}

func figure(format string, v float64) string {
	if v == 0 {
		return unknown
	}
	return fmt.Sprintf(format, v)
}

func milliseconds(s *side) string { return figure("%.1f", s.median()) }
func mebibytes(bytes int) string  { return figure("%.0f", float64(bytes)/(1<<20)) }

// add prints as much of a row as is known, and returns an error if a side failed or the sides disagree.
func (p *report) add(r result) (err error) {
	if !p.begun {
		printHeading(r)
		p.begun = true
	}
	for _, side := range r.sides() {
		if err == nil {
			err = side.err
		}
	}
	cells := []string{r.model, fmt.Sprint(r.batch), milliseconds(r.ours), mebibytes(r.ours.peak)}
	if *alone {
		printCells(cells...)
		return err
	}

	memory, speed, losses, gradient := unknown, unknown, unknown, unknown
	peer := r.fasterPeer()
	if peer != nil {
		memory = mebibytes(peer.peak)
		if onCPU() {
			memory += " / " + mebibytes(peer.peak-peer.started.Imported)
		}
	}
	if err == nil {
		var apart models.Difference
		apart, err = r.compare()
		losses = fmt.Sprintf("%.1e", apart.Loss)
		gradient = fmt.Sprintf("%.1e, %s", apart.Gradient, r.ours.started.Names[apart.Parameter])
		speedUp := peer.median() / r.ours.median()
		speed = fmt.Sprintf("%.2f×", speedUp)
		if err == nil {
			p.speedUps[r.model] = speedUp
		} else {
			speed, err = speed+", WRONG", errors.Wrap(err, "the sides disagree")
		}
	}
	times := milliseconds(r.peers[0]) + " / " + milliseconds(r.peers[1])
	printCells(append(cells, times, memory, speed, losses, gradient)...)
	return err
}

// printMean prints nothing unless every model of the group has a speed-up.
func (p *report) printMean(title string, group []models.Definition) {
	var logs float64
	for _, d := range group {
		speedUp, ok := p.speedUps[d.Name]
		if !ok {
			return
		}
		logs += math.Log(speedUp)
	}
	fmt.Printf("\nGeometric mean of %s: %.2f×.\n", title, math.Exp(logs/float64(len(group))))
}
