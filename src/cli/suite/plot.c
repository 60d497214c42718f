/* Draws benchmarks' curves. Sizes and times are on logarithmic axes, and bandwidth on a linear one. */
#include <math.h>

#include "cli/suite/markup.h"
#include "cli/suite/report.h"

enum { WIDTH = 520, HEIGHT = 250, LEFT = 48, RIGHT = 496, TOP = 28, BOTTOM = 226, MOST_TICKS = 6 };

/* Each is legible on white and on black. */
static const char *const colours[] = { "#2f7ed8", "#e07b00", "#1f9e6e", "#c94f9b",
                                       "#8a63d2", "#a38b00", "#17a2b8", "#d1495b" };

struct axis {
    double least, most, step;
};

struct plot {
    bool shows_time;
    struct axis x, y;
};

/* Bandwidth is inverse to time, so the baseline's follows from its time. */
static double height_of(const struct plot *plot, const struct tutti_point *point, double time_us)
{
    return plot->shows_time ? log10(time_us) : point->busbw * point->time_us / time_us;
}

static double scale(struct axis axis, double value, double from, double to)
{
    return from + (to - from) * (value - axis.least) / (axis.most - axis.least);
}

static void include(struct axis *axis, double value)
{
    axis->least = fmin(axis->least, value);
    axis->most = fmax(axis->most, value);
}

static void round_to_powers(struct axis *axis)
{
    axis->least = floor(axis->least);
    axis->most = fmax(ceil(axis->most), axis->least + 1);
    axis->step = ceil((axis->most - axis->least) / MOST_TICKS);
}

/* From 0, in steps of 1, 2 or 5 times a power of ten. */
static void round_linearly(struct axis *axis)
{
    double most = fmin(fmax(axis->most, 0.01), 1e18), power = pow(10, floor(log10(most / MOST_TICKS)));
    double steps = most / MOST_TICKS / power;
    axis->step = power * (steps <= 1 ? 1 : steps <= 2 ? 2 : steps <= 5 ? 5 : 10);
    axis->least = 0;
    axis->most = ceil(most / axis->step) * axis->step;
}

static struct plot plan_plot(const struct tutti_curves *curves, bool shows_time)
{
    struct plot plot = { shows_time, { INFINITY, -INFINITY, 0 }, { INFINITY, -INFINITY, 0 } };
    for (const struct tutti_curve *curve = curves->items; curve < curves->items + curves->count; curve++) {
        for (const struct tutti_point *point = curve->points; point < curve->points + curve->count; point++) {
            include(&plot.x, log2(point->bytes));
            include(&plot.y, height_of(&plot, point, point->time_us));
            if (point->baseline_us > 0)
                include(&plot.y, height_of(&plot, point, point->baseline_us));
        }
    }
    round_to_powers(&plot.x);
    (shows_time ? round_to_powers : round_linearly)(&plot.y);
    return plot;
}

static const char *time_text(double time_us)
{
    return time_us >= 1e6   ? tutti_text("%.4g s", time_us / 1e6)
           : time_us >= 1e3 ? tutti_text("%.4g ms", time_us / 1e3)
                            : tutti_text("%.4g &#181;s", time_us);
}

static int tick_count(struct axis axis)
{
    return (int)((axis.most - axis.least) / axis.step + 1.001);
}

static void draw_axes(FILE *out, const struct plot *plot)
{
    for (int tick = 0; tick < tick_count(plot->y); tick++) {
        double value = plot->y.least + tick * plot->y.step, y = scale(plot->y, value, BOTTOM, TOP);
        fprintf(out,
                "<line x1=\"%d\" x2=\"%d\" y1=\"%.1f\" y2=\"%.1f\"/><text x=\"%d\" y=\"%.1f\" "
                "text-anchor=\"end\">%s</text>\n",
                LEFT, RIGHT, y, y, LEFT - 6, y + 4,
                plot->shows_time ? time_text(pow(10, value)) : tutti_text("%g", value));
    }
    for (int tick = 0; tick < tick_count(plot->x); tick++) {
        double value = plot->x.least + tick * plot->x.step, x = scale(plot->x, value, LEFT, RIGHT);
        fprintf(out,
                "<line x1=\"%.1f\" x2=\"%.1f\" y1=\"%d\" y2=\"%d\"/><text x=\"%.1f\" y=\"%d\" "
                "text-anchor=\"middle\">%s</text>\n",
                x, x, TOP, BOTTOM + 4, x, BOTTOM + 18, tutti_size_text(exp2(value)));
    }
}

static void draw_line(FILE *out, const struct plot *plot, const struct tutti_curve *curve, bool is_baseline)
{
    fputs(is_baseline ? "<polyline class=\"before\" points=\"" : "<polyline points=\"", out);
    for (const struct tutti_point *point = curve->points; point < curve->points + curve->count; point++) {
        double time_us = is_baseline ? point->baseline_us : point->time_us;
        if (time_us > 0)
            fprintf(out, "%.1f,%.1f ", scale(plot->x, log2(point->bytes), LEFT, RIGHT),
                    scale(plot->y, height_of(plot, point, time_us), BOTTOM, TOP));
    }
    fputs("\"/>\n", out);
}

static void draw(FILE *out, const struct tutti_curves *curves, bool shows_time)
{
    struct plot plot = plan_plot(curves, shows_time);
    fprintf(out, "<svg viewBox=\"0 0 %d %d\" role=\"img\"><text x=\"%d\" y=\"14\">%s</text>\n", WIDTH, HEIGHT,
            LEFT, shows_time ? "Time" : "Bus bandwidth, GB/s");
    draw_axes(out, &plot);
    for (size_t i = 0; i < curves->count; i++) {
        const struct tutti_curve *curve = &curves->items[i];
        fprintf(out, "<g color=\"%s\">", colours[i % TUTTI_COUNT_OF(colours)]);
        draw_line(out, &plot, curve, true);
        draw_line(out, &plot, curve, false);
        for (const struct tutti_point *point = curve->points; point < curve->points + curve->count; point++)
            fprintf(out,
                    "<circle cx=\"%.1f\" cy=\"%.1f\" r=\"2.5\"><title>%s: %s, %g GB/s</title></circle>\n",
                    scale(plot.x, log2(point->bytes), LEFT, RIGHT),
                    scale(plot.y, height_of(&plot, point, point->time_us), BOTTOM, TOP),
                    tutti_size_text(point->bytes), time_text(point->time_us), point->busbw);
        fputs("</g>", out);
    }
    fputs("</svg>\n", out);
}

void tutti_plots_write(FILE *out, const struct tutti_curves *curves)
{
    fputs("<div class=\"plots\">", out);
    draw(out, curves, false);
    draw(out, curves, true);
    fputs("</div><p class=\"legend\">", out);
    bool has_baseline = false;
    for (size_t i = 0; i < curves->count; i++) {
        tutti_markup_print(out, "<span><b style=\"color: %s\">&#9679;</b> %s</span> ",
                           colours[i % TUTTI_COUNT_OF(colours)], tutti_shown_text(curves->items[i].label));
        for (size_t j = 0; j < curves->items[i].count; j++)
            has_baseline |= curves->items[i].points[j].baseline_us > 0;
    }
    fputs(has_baseline ? "<span class=\"faint\">- - baseline</span></p>\n" : "</p>\n", out);
}
